// The graphs of the panel that was last touched, and the parameters of the Target that is picked in them.

import { byId, chooser, fill, make, shape } from "./dom.js";

const ABOUT = [
  "Its calculations are saved, for any request to reuse.",
  "Planned for this view, processed, and thrown away.",
];
const REST_MS = 250;

export class Lineage {
  isOpen = false;
  /** @type {string[]} */
  cosmologies = [];
  #button = byId("show-lineage");
  #subject = make("span");
  #graph = make("div", { className: "graph" });
  #about = make("p", { className: "faint" });
  #details = make("footer");
  /** @type {{levels: Step[][]}[]} */
  #graphs = [];
  #place = 0;
  #picked = "";
  #detailed = "";
  #resting = 0;

  /**
   * @param {Page} page
   * @param {import("./board.js").Board} board
   * @param {import("./drawer.js").Drawer} drawer
   */
  constructor(page, board, drawer) {
    this.page = page;
    this.board = board;
    const tabs = chooser(["Persistent", "Transient"], 0, (place) => {
      this.#place = place;
      this.#draw();
    });
    const body = make("div", { className: "body" }, tabs, this.#about, this.#graph);
    this.#button.onclick = () => {
      if (this.isOpen) return drawer.close();
      drawer.open("Lineage", this.#subject, [body, this.#details], () => this.#setOpen(false));
      this.#setOpen(true);
    };
  }

  sync() {
    const panel = this.board.active;
    for (const each of this.board.panels) each.element.classList.toggle("explained", this.isOpen && each === panel);
    clearTimeout(this.#resting);
    if (!this.isOpen || !this.page.overview) return this.page.link.cancel("lineage");
    this.#subject.textContent = panel?.title ?? "Rows";
    this.#resting = setTimeout(
      () => {
        const ask = { type: "explain", ...(panel?.request ?? { choice: this.page.choice() }) };
        // Once more when the panel is done, for what it has stored
        this.page.link.want(
          "lineage",
          ask,
          (answer) => this.#take(answer),
          false,
          JSON.stringify([ask, panel?.element.dataset.state === "exact"]),
        );
      },
      this.#graphs.length ? REST_MS : 0,
    );
  }

  /** @param {boolean} isOpen */
  #setOpen(isOpen) {
    [this.isOpen, this.#graphs] = [isOpen, []];
    this.#button.ariaPressed = String(isOpen);
    fill(this.#graph, make("p", { className: "faint" }, "Loading…"));
    this.sync();
  }

  /** @param {Answer & {graphs: {levels: Step[][]}[]}} answer */
  #take({ error, graphs }) {
    this.#graphs = graphs ?? [];
    if (!error) return this.#draw();
    fill(this.#graph, make("p", { className: "error" }, error));
    this.#detail(undefined);
  }

  #draw() {
    this.#about.textContent = ABOUT[this.#place];
    const levels = this.#graphs[this.#place]?.levels;
    if (!levels) return;
    const steps = levels.flat();
    const picked =
      steps.find(({ mark }) => mark === this.#picked) ??
      steps.find((step) => Object.keys(step.parameters).length) ??
      steps.at(-1);
    const hadFocus = this.#graph.contains(document.activeElement);
    const boxes = new Map(
      steps.map((step) => {
        const onclick = () => {
          this.#picked = step.mark;
          this.#draw();
        };
        const properties = {
          className: `step ${step.kind}`,
          title: step.label,
          ariaPressed: String(step === picked),
          onclick,
        };
        return [step.mark, make("button", properties, make("span", {}, step.label), make("small", {}, step.note))];
      }),
    );
    const arrows = shape("svg");
    fill(
      this.#graph,
      arrows,
      ...levels.map((level) => make("div", { className: "level" }, ...level.map(({ mark }) => boxes.get(mark)))),
    );
    /** @param {string} mark */
    const box = (mark) => /** @type {HTMLElement} */ (boxes.get(mark));
    fill(
      arrows,
      ...steps.flatMap(({ mark, inputs }) =>
        inputs.map((input) => shape("path", { d: arrow(box(input), box(mark), this.#graph.clientWidth) })),
      ),
    );
    if (picked && hadFocus) box(picked.mark).focus();
    this.#detail(picked);
  }

  /** @param {Step | undefined} step */
  #detail(step) {
    // Drawing it again would take the focus from a parameter that is being typed
    if (this.#detailed === (this.#detailed = JSON.stringify([step?.label, step?.parameters]))) return;
    const [problem, { page }] = [make("p", { className: "error", role: "alert" }), this];
    /** @type {(name: string, text: string) => void} */
    const set = (name, text) => {
      const parameters = { ...page.state.parameters, [name]: valueOf(text.trim()) };
      page.link.ask("parameter", { type: "check", choice: { ...page.choice(), parameters } }, ({ error }) => {
        problem.textContent = error ?? "";
        if (!error) page.state.parameters = parameters;
        page.sync();
      });
    };
    const fields = Object.entries(step?.parameters ?? {}).map(([name, value]) => {
      const choices = [...new Set([...this.cosmologies, value])].map((each) =>
        make("option", { selected: each === value }, each),
      );
      const field = name === "cosmology" ? make("select", {}, ...choices) : make("input", { value });
      field.onchange = () => set(name, field.value);
      return make("label", { className: "row" }, make("span", {}, name), field);
    });
    const other = make("input", { placeholder: "Set another: name = value", ariaLabel: "Another parameter" });
    other.onchange = () => {
      const [, name, text] = /^\s*(\w+)\s*=(.+)$/.exec(other.value) ?? [];
      if (name) set(name, text);
      else problem.textContent = "write a name, = and a value, such as neighbour_radius_arcsec = 30";
    };
    fill(
      this.#details,
      step && make("code", {}, step.label),
      make("h3", {}, "Parameters"),
      ...fields,
      step && !fields.length && make("p", { className: "faint" }, "This Target takes none."),
      other,
      problem,
    );
  }
}

/**
 * A number, a list of them, true or false where it reads as one; else the text.
 * @param {string} text
 * @returns {Parameter}
 */
function valueOf(text) {
  const numbers = text
    .replace(/^[[(](.*)[\])]$/, "$1")
    .split(",")
    .map((each) => (each.trim() ? Number(each) : NaN));
  if (numbers.every(Number.isFinite)) return /^[[(]|,/.test(text) ? numbers : numbers[0];
  return /^(true|false)$/i.test(text) ? text.toLowerCase() === "true" : text.replace(/^(['"])(.*)\1$/, "$2");
}

/**
 * One that passes a level goes round by the side.
 * @param {HTMLElement} from
 * @param {HTMLElement} to
 * @param {number} width
 */
function arrow(from, to, width) {
  const [x, y] = [from.offsetLeft + from.offsetWidth / 2, from.offsetTop + from.offsetHeight];
  const [endX, endY] = [Math.min(Math.max(x, to.offsetLeft + 20), to.offsetLeft + to.offsetWidth - 20), to.offsetTop];
  const side = x + endX < width ? 2 : width - 2;
  const way =
    from.parentElement?.nextElementSibling === to.parentElement
      ? `C${x} ${endY - 8} ${endX} ${endY - 18} ${endX} ${endY}`
      : `Q${x} ${y + 9} ${(x + side) / 2} ${y + 9}T${side} ${y + 22}V${endY - 24}Q${side} ${endY - 12} ${(endX + side) / 2} ${endY - 12}T${endX} ${endY}`;
  return `M${x} ${y}${way}m-3.5 -5l3.5 5l3.5 -5`;
}
