// Completion of attributes in a text field. Those that can be derived stand beside the stored ones.

import { fill, make, place } from "./dom.js";
import { percent } from "./numbers.js";

const MOST_SHOWN = 200;
const WORDS = [
  ...["AND", "OR", "NOT", "BETWEEN", "IN", "LIKE", "IS NULL", "IS NOT NULL"].map((word) => [`${word} `, word]),
  ...[
    "cone(ra, dec, radius)",
    "box(ra_min, ra_max, dec_min, dec_max)",
    "abs(x)",
    "sqrt(x)",
    "log10(x)",
    "exp(x)",
    "floor(x)",
    "round(x)",
    "hypot(x, y)",
    "power(x, y)",
    "coalesce(x, y)",
  ].map((call) => [call.slice(0, call.indexOf("(") + 1), call]),
];

const list = make("div", { id: "completions", className: "completions", popover: "manual", role: "listbox" });
list.addEventListener("mousedown", (event) => event.preventDefault()); // the field keeps the focus

/**
 * A field for one attribute or expression, as wide as its text.
 * @param {Page} page
 * @param {string} label
 * @param {string} value
 * @param {(text: string) => void} commit
 */
export function attributeField(page, label, value, commit) {
  const input = make("input", { value, ariaLabel: label, title: label });
  const fit = () => (input.style.width = `calc(${Math.max(input.value.length, 10)}ch + 20px)`);
  input.addEventListener("input", fit);
  complete(input, page, true, (text) => {
    fit();
    commit(text);
  });
  fit();
  return input;
}

/**
 * @param {HTMLInputElement} input
 * @param {Page} page
 * @param {boolean} isValue whether one attribute is a whole entry, as it is on an axis and is not in a criterion
 * @param {(text: string) => void} commit
 */
export function complete(input, page, isValue, commit) {
  Object.assign(input, {
    role: "combobox",
    ariaExpanded: "false",
    ariaAutoComplete: "list",
    autocomplete: "off",
    spellcheck: false,
  });
  input.setAttribute("aria-controls", list.id);
  let [committed, chosen, isUntouched] = [input.value, -1, true];
  /** @type {{element: HTMLElement, take: () => void}[]} */
  let options = [];

  const close = () => {
    if (input.ariaExpanded === "true") list.remove();
    [input.ariaExpanded, options, chosen] = ["false", [], -1];
    input.removeAttribute("aria-activedescendant");
  };
  const finish = () => {
    close();
    [committed, isUntouched] = [input.value, true];
    commit(input.value.trim());
  };
  const open = (isAsked = false) => {
    const isAll = isValue && isUntouched;
    const before = input.value.slice(0, input.selectionStart ?? 0);
    const typed = isAll ? "" : wordAtEnd(before);
    if (typed === undefined || !(typed || isAsked || isAll || !input.value)) return close();
    const [start, end] = isAll ? [0, input.value.length] : [before.length - typed.length, before.length];
    /** @type {(text: string, isAttribute: boolean, ...parts: import("./dom.js").Child[]) => HTMLElement} */
    const option = (text, isAttribute, ...parts) => {
      const take = () => {
        const isWhole = end - start === input.value.length;
        input.setRangeText(text, start, end, "end");
        isUntouched = false;
        if (isValue && isWhole && isAttribute) finish();
        else close();
      };
      const element = make("div", { role: "option", id: `option-${options.length}`, onclick: take }, ...parts);
      options.push({ element, take });
      return element;
    };
    const word = typed.replace(/^"/, "").toLowerCase();
    const rank = (/** @type {Attribute} */ { name }) =>
      Number(!name.toLowerCase().startsWith(word)) + Number(name.toLowerCase() !== word);
    const found = page
      .attributes()
      .filter(({ name }) => name.toLowerCase().includes(word))
      .sort((first, second) => rank(first) - rank(second));
    const groups = [true, false].map((own) => found.filter((each) => each.own === own).slice(0, MOST_SHOWN));
    if (found[0] && !found[0].own) groups.reverse();
    const words = WORDS.filter(([text]) => word && text.toLowerCase().startsWith(word));
    [options, chosen] = [[], -1];
    fill(
      list,
      ...groups.map((group) =>
        column(
          group[0]?.own ? "In the catalog" : "Can be derived",
          group.map((each) => option(each.term, true, ...described(each))),
        ),
      ),
      column(
        "Language",
        words.map(([text, shown]) => option(text, false, make("code", {}, shown))),
      ),
    );
    if (!options.length) return close();
    if (input.nextElementSibling !== list) input.after(list);
    list.togglePopover(true);
    place(list, input, "left");
    input.ariaExpanded = "true";
  };
  const choose = (/** @type {number} */ step) => {
    options[chosen]?.element.removeAttribute("aria-selected");
    chosen = (Math.max(chosen, step < 0 ? 0 : -1) + step + options.length) % options.length;
    const { element } = options[chosen];
    element.ariaSelected = "true";
    element.scrollIntoView({ block: "nearest" });
    input.setAttribute("aria-activedescendant", element.id);
  };

  input.addEventListener("focus", async () => {
    [committed, isUntouched] = [input.value, true];
    if (isValue) input.select();
    open();
    await page.renewAttributes(); // for the shares that have been computed since
    if (input.ariaExpanded === "true" && chosen < 0 && [...list.children].every((group) => !group.scrollTop)) open();
  });
  input.addEventListener("click", () => isValue && open());
  input.addEventListener("input", () => {
    isUntouched = false;
    open();
  });
  input.addEventListener("blur", () => {
    if (isValue && !input.value.trim() && !input.placeholder) input.value = committed;
    if (input.value === committed) close();
    else finish();
  });
  input.addEventListener("keydown", (event) => {
    if (event.key === "ArrowDown" || event.key === "ArrowUp") {
      if (!options.length) open(true);
      if (options.length) choose(event.key === "ArrowDown" ? 1 : -1);
    } else if (event.key === "Enter") {
      (options[chosen]?.take ?? finish)();
    } else if (
      event.key === "Tab" &&
      options.length &&
      !event.shiftKey &&
      (chosen >= 0 || (!isUntouched && input.value))
    ) {
      options[Math.max(chosen, 0)].take();
    } else if (event.key === "Escape") {
      if (!options.length || isUntouched) Object.assign(input, { value: committed }).blur();
      close();
    } else {
      return;
    }
    event.preventDefault();
    event.stopPropagation();
  });
}

/** @type {(title: string, options: HTMLElement[]) => HTMLElement | false} */
const column = (title, options) =>
  options.length > 0 &&
  make("div", { role: "group", ariaLabel: title, tabIndex: -1 }, make("h3", {}, title), ...options);

/** The name that is being typed; undefined within a text or a number. @param {string} text */
function wordAtEnd(text) {
  const rest = text.replace(/'[^']*'|"[^"]*"/g, " ");
  const word = /['"].*$|[\p{L}\p{N}_.]*$/u.exec(rest)?.[0] ?? "";
  return /^['\d.]/.test(word) ? undefined : word;
}

/** @param {Attribute} attribute */
function described({ name, unit, type, description, computed }) {
  const share = make("span", { className: "share" });
  share.style.setProperty("--share", `${100 * (computed ?? 0)}%`);
  return [
    make("span", {}, make("code", {}, name), unit && make("small", { className: "unit" }, unit)),
    computed === null ? make("small", {}, type) : make("small", {}, share, `${percent(computed)} computed`),
    description && make("small", { className: "about", title: description }, description),
  ];
}
