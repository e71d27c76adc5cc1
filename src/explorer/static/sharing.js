// The Export menu: save the selection, download it, send it to a viewer, or copy the Python that makes it.

import { byId, make, menu } from "./dom.js";
import { sources, whole } from "./numbers.js";

const FORMATS = { fits: "FITS", parquet: "Parquet", vot: "VOTable", ecsv: "ECSV", csv: "CSV" };

/**
 * @param {Page} page
 * @param {() => void} onSaved
 */
export function offerExport(page, onSaved) {
  const outcome = make("p", { id: "outcome", role: "status" });
  /** @type {(text: string, kind: string) => void} */
  const tell = (text, kind) => void Object.assign(outcome, { textContent: text, className: kind, hidden: !text });
  /** @type {(ask: {type: string, name?: string, format?: string}, doing: string, done: (answer: any) => string) => void} */
  const act = (ask, doing, done) => {
    tell(doing, "faint");
    page.link.ask(ask.type, { ...ask, choice: page.choice() }, (answer) =>
      tell(answer.error ?? done(answer), answer.error ? "error" : "good"),
    );
  };

  const name = make("input", { ariaLabel: "Name in the store", placeholder: "a name, such as bright_ones" });
  const save = () =>
    act({ type: "save", name: name.value }, "Saving…", (saved) => {
      onSaved();
      return `Saved as ${saved.name}.`;
    });
  name.onkeydown = (event) => void (event.key === "Enter" && save());

  const downloads = Object.entries(FORMATS).map(([format, label]) => {
    const onclick = () =>
      act({ type: "download", format }, "Writing the file…", ({ ticket, rows }) => {
        make("a", { href: `downloads/${ticket}`, download: "" }).click();
        return `Wrote ${whole(rows)} ${sources(rows)} as ${label}.`;
      });
    return make("button", { className: "grow", onclick }, label);
  });
  const send = () => act({ type: "send" }, "Sending…", ({ viewers }) => `Sent to ${viewers.join(" and ")}.`);

  const python = make("pre", { id: "python", tabIndex: 0 });
  const copy = make("button", { className: "grow" }, "Copy the Python");
  copy.onclick = () =>
    navigator.clipboard.writeText(python.textContent ?? "").then(
      () => tell("Copied.", "good"),
      () => tell("The browser does not allow copying; select the text, and copy it yourself.", "error"),
    );

  menu(byId("export"), "export", () => {
    tell("", "");
    [python.textContent, copy.disabled] = ["…", true];
    page.link.ask("python", { type: "check", choice: page.choice() }, (answer) => {
      // A message may quote a catalog's text, and must not be taken for code
      [python.textContent, copy.disabled] = [answer.python ?? "", !answer.python];
      if (answer.error) tell(answer.error, "error");
    });
    return [
      make("h3", {}, "Save the selection in the store"),
      make("div", { className: "row" }, name, make("button", { onclick: save }, "Save")),
      make("h3", {}, "Download it"),
      make("div", { className: "row" }, ...downloads),
      make("h3", {}, "Take it elsewhere"),
      make("div", { className: "row" }, make("button", { className: "grow", onclick: send }, "Send to TOPCAT"), copy),
      python,
      outcome,
    ];
  });
}
