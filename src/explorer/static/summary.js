// The line above the panels: how many sources are selected, and the brushes and parameters in force.

import { byId, fill, icon, make } from "./dom.js";
import { angle, brief, sources, whole } from "./numbers.js";

export class Summary {
  #count = byId("selected");
  #shown = "";

  /**
   * @param {Page} page
   * @param {import("./board.js").Board} board
   */
  constructor(page, board) {
    this.page = page;
    this.board = board;
  }

  sync() {
    const { page } = this;
    if (!page.overview) return;
    this.#showChips(page.overview);
    if (page.overview.ingesting) return this.showRead(0);
    if (page.link.want("count", { type: "count", choice: page.choice() }, (count) => this.#take(count))) {
      page.status.begin("count");
      this.#count.ariaBusy = "true";
    }
  }

  /** @param {number} rows */
  showRead(rows) {
    if (rows || !this.#count.textContent) fill(this.#count, make("b", {}, whole(rows)), " rows read so far");
  }

  /** @param {Progress} count */
  #take(count) {
    const { status, state, overview } = this.page;
    status.take(count);
    this.#count.ariaBusy = String(!(count.exact || count.error));
    this.#count.title = count.error ?? "";
    if (count.error) return void fill(this.#count, "The sources cannot be counted");
    const isPart = state.where || state.panels?.some((spec) => spec.brush);
    const share = isPart && overview?.size ? ` selected, of ${whole(overview.size)} ingested` : "";
    fill(this.#count, !count.exact && "about ", make("b", {}, whole(count.rows)), ` ${sources(count.rows)}${share}`);
  }

  /** @param {Overview} overview */
  #showChips({ state: standing = "current", moved }) {
    const { state, link } = this.page;
    const brushed = this.board.panels.flatMap((panel) =>
      panel.spec.brush ? [{ panel, text: wording(panel.spec.brush) }] : [],
    );
    const key = JSON.stringify([
      brushed.map(({ text, panel }) => [text, panel.lane]),
      state.parameters,
      state.catalog,
      standing,
    ]);
    if (key === this.#shown) return;
    this.#shown = key;
    /** @type {(kind: string, text: string, remove: () => void) => HTMLElement} */
    const chip = (kind, text, remove) => {
      const onclick = () => {
        remove();
        this.page.sync();
      };
      return make(
        "li",
        { className: `chip ${kind}`, title: text },
        make("span", {}, text),
        make("button", { ariaLabel: `Remove ${text}`, onclick }, icon("close")),
      );
    };
    const refresh = () =>
      link.ask("action", { type: "refresh", catalog: state.catalog }, ({ catalog, error }) => {
        if (error) return void (warning.textContent = warning.title = error);
        location.hash = location.hash.replace(/catalog=[^&]*/, `catalog=${catalog}`);
      });
    const warning = make("span", { title: moved?.join("\n") }, `This catalog is ${standing}: ${moved?.join("; ")}`);
    fill(
      byId("chips"),
      standing !== "current" &&
        make("li", { className: "chip stale" }, warning, make("button", { onclick: refresh }, "Refresh")),
      ...brushed.map(({ panel, text }) =>
        chip("brush-chip", text, () => this.board.panels.find(({ lane }) => lane === panel.lane)?.brush(undefined)),
      ),
      ...Object.entries(state.parameters).map(([name, value]) =>
        chip("parameter", `${name} = ${value}`, () => delete this.page.state.parameters[name]),
      ),
    );
  }
}

/** @param {Brush} brush */
function wording({ cone, spans, of, values }) {
  if (cone) return `within ${angle(cone[2])} of RA ${brief(cone[0], 9)}°, Dec ${brief(cone[1], 9)}°`;
  if (spans) return spans.map((span) => `${span.of} from ${brief(span.low, 15)} to ${brief(span.high, 15)}`).join(", ");
  return `${of} is ${values?.map((value) => value ?? "null").join(" or ") || "nothing"}`;
}
