// Making elements. Text goes in only as text nodes, and the page's policy refuses markup from strings.

const ICONS = {
  plus: "M12 5v14M5 12h14",
  close: "M6 6l12 12M18 6L6 18",
  graph: "M9 3h6v5H9zM3 16h6v5H3zM15 16h6v5h-6zM12 8v4M6 16v-4h12v4",
  share: "M12 15V3M7 8l5-5 5 5M4 14v6h16v-6",
  theme: "M20 14.5A8.5 8.5 0 1 1 9.5 4a7 7 0 0 0 10.5 10.5z",
  move: "M12 3v18M3 12h18M9 6l3-3 3 3M9 18l3 3 3-3M6 9l-3 3 3 3M18 9l3 3-3 3",
  brush: "M4 8V4h4M16 4h4v4M20 16v4h-4M8 20H4v-4M12 4v0M12 20v0M4 12v0M20 12v0",
  options: "M4 7h9M19 7h1M4 17h1M11 17h9M13 7a3 3 0 1 0 6 0 3 3 0 1 0-6 0M5 17a3 3 0 1 0 6 0 3 3 0 1 0-6 0",
  reset: "M4 4v5h5M4.5 9a8 8 0 1 1 0 6",
  back: "M15 6l-6 6 6 6",
  on: "M9 6l6 6-6 6",
};

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<Omit<HTMLElementTagNameMap[Tag], "style">>} properties
 * @param {Child[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function make(tag, properties = {}, ...children) {
  const element = document.createElement(tag);
  Object.assign(element, properties);
  return fill(element, ...children);
}

/**
 * @template {Element} Parent
 * @param {Parent} parent
 * @param {Child[]} children
 */
export function fill(parent, ...children) {
  parent.replaceChildren(...children.flatMap((child) => (child ? [child] : [])));
  return parent;
}

/**
 * @template {keyof SVGElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string>} attributes
 * @param {Node[]} children
 */
export function shape(tag, attributes = {}, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return fill(element, ...children);
}

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {keyof typeof ICONS} name */
export const icon = (name) =>
  shape("svg", { class: "icon", viewBox: "0 0 24 24", "aria-hidden": "true" }, shape("path", { d: ICONS[name] }));

/** @type {(name: keyof typeof ICONS, label: string, onclick?: () => void) => HTMLButtonElement} */
export const tool = (name, label, onclick) =>
  make("button", { className: "plain", title: label, ariaLabel: label, onclick }, icon(name));

/** @type {(title: string, ...details: Child[]) => Child[]} */
export const notice = (title, ...details) => [
  make("h2", {}, title),
  ...details.map((each) => (typeof each === "string" ? make("p", {}, each) : each)),
];

/**
 * Buttons of which one is pressed.
 * @param {string[]} labels
 * @param {number} first
 * @param {(place: number) => void} choose
 */
export function chooser(labels, first, choose) {
  const buttons = labels.map((label, place) => {
    const onclick = () => {
      buttons.forEach((button, own) => (button.ariaPressed = String(own === place)));
      choose(place);
    };
    return make("button", { ariaPressed: String(place === first), onclick }, label);
  });
  return make("div", { className: "switch", role: "group" }, ...buttons);
}

/**
 * Below its anchor, or above where there is no room, and within the window.
 * @param {HTMLElement} popover
 * @param {HTMLElement} anchor
 * @param {"left" | "right"} side
 */
export function place(popover, anchor, side) {
  const box = anchor.getBoundingClientRect();
  const { offsetWidth: width, offsetHeight: height } = popover;
  const left = side === "left" ? box.left : box.right - width;
  const isAbove = box.bottom + height + 12 > innerHeight && box.top > height + 12;
  popover.style.left = `${Math.max(Math.min(left, innerWidth - width - 8), 8)}px`;
  popover.style.top = `${isAbove ? box.top - height - 5 : box.bottom + 5}px`;
}

/**
 * @param {HTMLElement} button
 * @param {string} kind
 * @param {() => Child[]} contents made anew at each opening
 */
export function menu(button, kind, contents) {
  const popover = make("div", { className: `menu ${kind}`, popover: "auto" });
  button.after(popover);
  /** @type {HTMLButtonElement} */ (button).popoverTargetElement = popover;
  popover.addEventListener("beforetoggle", (event) => {
    if (/** @type {ToggleEvent} */ (event).newState !== "open") return;
    fill(popover, ...contents());
    requestAnimationFrame(() => place(popover, button, "right"));
  });
  return popover;
}
