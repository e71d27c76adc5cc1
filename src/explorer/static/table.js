// The selection's rows, a page at a time.

import { fill, make, notice, tool } from "./dom.js";
import { clamp, whole } from "./numbers.js";
import { attributeField } from "./picker.js";

const [PAGE_ROWS, LAST_START, MOST_ADDED] = [50, 10_000, 32];
const REST_MS = 150; // laying a table out takes long enough to hold up the frames of a gesture

/** @typedef {Answer & {columns: Column[], hidden: number, start: number, more: boolean}} Rows */

export class Table {
  #page;
  #scroller = make("div", { className: "scroller" });
  #notice = make("div", { className: "notice" });
  #tally = make("span", { className: "tally" });
  #added = make("span", { className: "row" });
  #pagers = [tool("back", "Earlier rows", () => this.#turn(-1)), tool("on", "Later rows", () => this.#turn(1))];
  #start = 0;
  /** @type {{order_by?: string, descending?: boolean}} */
  #order = {};
  #chosen = "";
  #catalog = "";
  #showing = 0;

  /** @param {Page} page */
  constructor(page) {
    this.#page = page;
    const add = attributeField(page, "Add a column", "", (text) => {
      const { columns } = page.state;
      if (text && !columns.includes(text) && columns.length < MOST_ADDED) columns.push(text);
      add.value = "";
      add.blur();
      page.sync();
    });
    Object.assign(add, { placeholder: "Add a column…" }).style.minWidth = "120px";
    const header = make("header", {}, make("h2", {}, "Rows"), add, this.#added, this.#tally, ...this.#pagers);
    this.element = make(
      "section",
      { className: "panel rows" },
      header,
      make("div", { className: "stage" }, this.#scroller, this.#notice),
    );
    this.#scroller.onkeydown = (event) => {
      const row = /** @type {HTMLElement} */ (event.target);
      if (row.tagName !== "TR") return;
      const next = { ArrowDown: row.nextElementSibling, ArrowUp: row.previousElementSibling }[event.key];
      if (event.key === "Enter") row.click();
      if (!(next instanceof HTMLElement)) return;
      event.preventDefault();
      next.focus();
    };
  }

  sync() {
    const { state, overview, link, status } = this.#page;
    if (!overview) return;
    if (overview.ingesting)
      return this.#show("waiting", ...notice("The file is being read", "Its rows come here once it is in."));
    const choice = this.#page.choice();
    if (this.#catalog !== (this.#catalog = state.catalog)) {
      this.#order = {};
      this.#show("loading", make("p", {}, "Loading…"));
    }
    if (this.#chosen !== (this.#chosen = JSON.stringify(choice))) this.#start = 0;
    const take = (/** @type {Rows} */ rows) => {
      this.#showing = setTimeout(() => this.#take(rows), this.#scroller.firstChild ? REST_MS : 0);
    };
    if (!link.want("rows", { type: "rows", choice, start: this.#start, ...this.#order }, take)) return;
    clearTimeout(this.#showing);
    status.begin("rows");
    this.element.dataset.state = "loading";
    fill(this.#added, ...state.columns.map((text) => this.#chip(text)));
  }

  unpick() {
    this.#scroller.querySelector(".picked")?.classList.remove("picked");
  }

  /** @param {string} text */
  #chip(text) {
    const remove = tool("close", `Remove the column ${text}`, () => {
      this.#page.state.columns = this.#page.state.columns.filter((each) => each !== text);
      this.#order = {};
      this.#page.sync();
    });
    return make("span", { className: "chip parameter" }, make("span", {}, text), remove);
  }

  /** @param {number} pages */
  #turn(pages) {
    this.#start += pages * PAGE_ROWS;
    this.sync();
  }

  /**
   * @param {string} state
   * @param {import("./dom.js").Child[]} words
   */
  #show(state, ...words) {
    this.element.dataset.state = state;
    for (const pager of this.#pagers) pager.disabled = true;
    for (const part of [this.#scroller, this.#tally]) fill(part);
    fill(this.#notice, ...words);
  }

  /** @param {Rows} rows */
  #take({ lane, id, error, columns, hidden, start, more }) {
    this.#page.status.take({ lane, id, error, exact: true });
    if (error) {
      this.#order = {};
      return this.#show("error", ...notice("The rows cannot be listed", error));
    }
    const count = columns[0]?.cells.length;
    if (!count)
      return this.#show("exact", ...notice("No sources are selected", "Loosen the criterion, or remove a brush."));
    const { scrollLeft } = this.#scroller;
    const focused = this.#scroller.querySelector("th:focus-within")?.getAttribute("title");
    this.#show("exact");
    const cells = columns.map(cellsOf);
    const lines = cells[0].map((_, row) => {
      const line = make("tr", { tabIndex: row ? -1 : 0 }, ...cells.map((column) => column[row]));
      line.onclick = () => {
        this.#page.inspect(id, start + row);
        line.classList.add("picked");
      };
      return line;
    });
    const heads = columns.map((column) => this.#head(column));
    fill(this.#scroller, make("table", {}, make("thead", {}, make("tr", {}, ...heads)), make("tbody", {}, ...lines)));
    this.#scroller.scrollTo(scrollLeft, 0);
    heads
      .find((head) => head.title === focused)
      ?.querySelector("button")
      ?.focus();
    this.#tally.textContent = `${whole(start + 1)} to ${whole(start + count)}${hidden ? `; a row's other ${hidden} columns show on a click` : ""}`;
    [this.#pagers[0].disabled, this.#pagers[1].disabled] = [!start, !more || start >= LAST_START];
  }

  /** @param {Column} column */
  #head({ name, unit, description, text }) {
    const { order_by: sorted, descending } = this.#order;
    const onclick = () => {
      this.#order = sorted === name && descending ? {} : { order_by: name, descending: sorted === name };
      this.#start = 0;
      this.sync();
    };
    const button = make(
      "button",
      { onclick },
      name,
      unit && make("small", {}, unit),
      sorted === name && (descending ? "↓" : "↑"),
    );
    const ariaSort = sorted === name ? (descending ? "descending" : "ascending") : null;
    return make(
      "th",
      { className: text ? "text" : "", title: description ? `${name}: ${description}` : name, ariaSort },
      button,
    );
  }
}

/**
 * A column's floats get the same decimals, as many as people read. Integers stay text, since a number would round an id.
 * @param {Column} column
 */
function cellsOf({ cells, text }) {
  const floats = cells.flatMap((cell) => (!text && cell && /^-?\d+(\.\d+|(\.\d+)?e[+-]\d+)$/.test(cell) ? [cell] : []));
  const sizes = floats.map((cell) => Math.abs(Number(cell))).filter(Boolean);
  const given = Math.max(0, ...floats.map((cell) => (cell.includes("e") ? 9 : cell.length - cell.indexOf(".") - 1)));
  const decimals = Math.min(given, clamp(7 - Math.floor(Math.log10(Math.max(1, ...sizes))), 1, 6));
  return cells.map((cell) => {
    const size = cell && floats.includes(cell) ? Math.abs(Number(cell)) : undefined;
    const isFixed = size !== undefined && size < 1e15 && (given === decimals || !size || size >= 10 ** (1 - decimals));
    const shown = size === undefined ? cell : isFixed ? Number(cell).toFixed(decimals) : Number(cell).toExponential(3);
    return make(
      "td",
      { className: `${text ? "text" : ""} ${cell === null ? "faint" : ""}`, title: cell ?? "null" },
      shown ?? "–",
    );
  });
}
