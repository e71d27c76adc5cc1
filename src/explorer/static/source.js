// One source: its row, its caveats, and why each value is what it is.

import { fill, make } from "./dom.js";

/** @typedef {Answer & {columns: Column[], caveats: {attribute: string, message: string}[]}} Fields */

/**
 * @param {import("./link.js").Link} link
 * @param {{choice: Choice, request: number, row: number}} source
 */
export function sourceDetails(link, source) {
  const body = make("div", { className: "body" }, make("p", { className: "faint" }, "Loading…"));
  link.ask("source", { type: "inspect", ...source }, (/** @type {Fields} */ { error, columns, caveats }) => {
    if (error) return fill(body, make("p", { className: "error" }, error));
    const fields = columns.map(({ name, unit, description, cells: [value] }) => {
      const shown = make(
        "span",
        {},
        value ?? "null",
        value !== null && unit && make("span", { className: "faint" }, ` ${unit}`),
      );
      const summary = make("summary", { title: description ?? "" }, make("span", {}, name), shown);
      const field = make(
        "details",
        { name: "why", className: `field${caveats.some((each) => each.attribute === name) ? " marked" : ""}` },
        summary,
      );
      field.ontoggle = () => {
        if (!field.open) return;
        link.ask("why", { type: "inspect", ...source, attribute: name }, ({ why, error }) => {
          field.children[1]?.remove();
          field.append(error ? make("p", { className: "why error" }, error) : told(why));
        });
      };
      return field;
    });
    return fill(
      body,
      make("h3", {}, "Caveats"),
      !caveats.length && make("p", { className: "faint" }, "None touches this source."),
      ...[...new Set(caveats.map((each) => each.message))].map((message) => {
        const touched = caveats.flatMap((each) => (each.message === message ? [each.attribute] : []));
        return make("p", { className: "caveat" }, make("b", {}, `${touched.join(", ")}: `), message);
      }),
      make("h3", {}, "Values"),
      make("div", {}, ...fields),
    );
  });
  return body;
}

/**
 * A caveat is told where it arises.
 * @param {Account} account
 * @returns {HTMLElement}
 */
function told({ text, how, caveats, row_caveats, inputs }) {
  const own = caveats.filter((message) => !inputs.some((each) => each.caveats.includes(message)));
  return make(
    "div",
    { className: "why" },
    make("code", {}, text),
    make("p", { className: "faint" }, how),
    ...[...own, ...row_caveats].map((message) => make("p", { className: "caveat" }, message)),
    ...inputs.map(told),
  );
}
