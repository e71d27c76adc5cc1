// The panels together: which there are, and the order and pace of their requests.

import { byId, make, menu } from "./dom.js";
import { Panel } from "./panel.js";
import { MOST_PANELS } from "./state.js";

const PATIENCE_MS = 200; // a gesture's request waits for a frame of the one before, so that frames come while it lasts

export class Board {
  /** @type {Panel[]} */
  panels = [];
  /** The last that was touched. @type {Panel | undefined} */
  active;
  #page;
  #element = byId("panels");
  #askedAt = -Infinity;
  #hasMoved = false;
  #pending = 0;
  #subject = "";
  #brushes = 0;

  /**
   * @param {Page} page
   * @param {HTMLElement} table
   */
  constructor(page, table) {
    this.#page = page;
    this.#element.append(table);
    this.#element.addEventListener("frame", () => {
      this.#askedAt = -Infinity;
      if (this.#hasMoved) this.#ask();
    });
    const list = menu(byId("add"), "list", () =>
      Object.entries({ sky: "Sky map", density: "Density plot", histogram: "Histogram" }).map(([kind, label]) => {
        const disabled =
          !page.overview || this.panels.length >= MOST_PANELS || (kind === "sky" && !page.overview.positions);
        const onclick = () => {
          list.hidePopover();
          this.#add(/** @type {Spec["kind"]} */ (kind));
        };
        return make("button", { disabled, onclick }, label);
      }),
    );
  }

  /** Makes the panels those of the state, and has each ask for what it lacks. The first to ask is answered first. */
  sync() {
    const specs = (this.#page.overview && this.#page.state.panels) ?? [];
    for (const panel of this.panels.filter(({ spec }) => !specs.includes(spec))) panel.close();
    this.panels = this.panels.filter(({ spec }) => specs.includes(spec));
    for (const spec of specs.slice(this.panels.length)) this.#open(spec);
    Object.assign(this.#element.dataset, { count: specs.length, many: specs.length > 3 });
    if (!this.active || !this.panels.includes(this.active)) this.active = this.panels[0];
    this.#releaseBounds(specs);
    let urgent = true;
    for (const panel of new Set(this.active ? [this.active, ...this.panels] : []))
      urgent = !panel.sync(urgent) && urgent;
  }

  /** @param {Panel} panel */
  moved(panel) {
    this.active = panel;
    this.#hasMoved = true;
    const wait = this.#askedAt + PATIENCE_MS - performance.now();
    clearTimeout(this.#pending);
    if (wait > 0) this.#pending = setTimeout(() => this.#ask(), wait);
    else this.#ask();
  }

  #ask() {
    clearTimeout(this.#pending);
    [this.#askedAt, this.#hasMoved] = [performance.now(), false];
    this.#page.sync();
    if (!this.panels.some(({ element }) => element.dataset.state === "loading")) this.#askedAt = -Infinity;
  }

  /** @param {Panel} panel */
  brushed(panel) {
    for (const each of this.panels) each.chart.hold(true);
    this.moved(panel);
  }

  resized() {
    clearTimeout(this.#pending);
    this.#pending = setTimeout(() => this.#page.sync()); // once all have their new sizes
  }

  /** @param {Panel} panel */
  remove(panel) {
    this.#page.state.panels = this.#page.state.panels?.filter((spec) => spec !== panel.spec);
    this.#page.sync();
  }

  /**
   * Bounds that were found for other values, or within a brush that is gone, would hide sources.
   * @param {Spec[]} specs
   */
  #releaseBounds(specs) {
    const { where, parameters } = this.#page.state;
    const [subject, brushes] = [JSON.stringify([where, parameters]), specs.filter((spec) => spec.brush).length];
    if (subject !== this.#subject || brushes < this.#brushes) for (const { chart } of this.panels) chart.hold(false);
    [this.#subject, this.#brushes] = [subject, brushes];
  }

  /** @param {Spec} spec */
  #open(spec) {
    const lanes = Array.from({ length: MOST_PANELS }, (_, place) => `panel ${place}`);
    const panel = new Panel(
      spec,
      lanes.filter((lane) => this.panels.every((each) => each.lane !== lane))[0],
      this.#page,
      this,
    );
    panel.canvas.onfocus = () => {
      this.active = panel;
      this.#page.sync();
    };
    this.panels.push(panel);
    this.#element.lastElementChild?.before(panel.element);
  }

  /** @param {Spec["kind"]} kind */
  #add(kind) {
    const { state, overview } = this.#page;
    const { x = "0", y = x } =
      overview?.layout.panels.find((spec) => spec.kind === kind) ?? overview?.layout.panels.at(-1) ?? {};
    state.panels?.push({ sky: { kind }, density: { kind, x, y }, histogram: { kind, x } }[kind]);
    this.#page.sync();
    this.panels.at(-1)?.element.querySelector("input")?.focus();
  }
}
