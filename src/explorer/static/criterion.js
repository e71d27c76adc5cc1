// The criterion's box. What is typed is checked first, so a mistake leaves the panels as they are.

import { byId, fill, make } from "./dom.js";
import { complete } from "./picker.js";

export class Criterion {
  input = /** @type {HTMLInputElement} */ (byId("where"));
  #error = byId("where-error");
  #page;
  /** @type {State | undefined} */
  #shown;

  /** @param {Page} page */
  constructor(page) {
    this.#page = page;
    this.input.addEventListener("input", () => this.#complain());
    complete(this.input, page, false, (where) =>
      this.#check(where, () => {
        if (page.state.where === where) return;
        page.state.where = where;
        page.sync();
      }),
    );
  }

  sync() {
    const { state, overview } = this.#page;
    if (state === this.#shown || !overview) return;
    this.#shown = state;
    this.#check((this.input.value = state.where), () => {});
    const example = overview.layout.panels.at(-1)?.x;
    const term = overview.attributes.find(({ name }) => name === example)?.term;
    this.input.placeholder = `a criterion, such as ${[term && `${term} > 0`, overview.positions && "cone(180, 30, 10)"].filter(Boolean).join(" AND ") || "x > 0"}`;
  }

  /**
   * @param {string} where
   * @param {() => void} accept
   */
  #check(where, accept) {
    const choice = { ...this.#page.choice(), where, brushes: [], columns: [] };
    this.#page.link.ask("criterion", { type: "check", choice }, ({ error }) => {
      this.#complain(error, where);
      if (!error) accept();
    });
  }

  /** With the place marked, where the message gives one. @param {string} [message] */
  #complain(message, text = "") {
    this.input.ariaInvalid = String(Boolean(message));
    this.#error.hidden = !message;
    if (!message) return;
    const character = /at character (\d+)/.exec(message)?.[1];
    const name = /^no \w+ '(.+?)'/.exec(message)?.[1];
    const start = character
      ? [...text].slice(0, Number(character) - 1).join("").length
      : name
        ? text.indexOf(name)
        : -1;
    const end = start + (name ?? /^\S*/.exec(text.slice(start))?.[0] ?? "").length;
    const echo =
      start >= 0 && make("code", {}, text.slice(0, start), make("mark", {}, text.slice(start, end)), text.slice(end));
    fill(this.#error, echo, message);
  }
}
