// The drawer at the side, which holds one thing at a time.

import { byId, fill, make, tool } from "./dom.js";

export class Drawer {
  #element = byId("drawer");
  /** @type {(() => void) | undefined} */
  #onClose;

  /**
   * @param {string} title
   * @param {import("./dom.js").Child} subtitle
   * @param {HTMLElement[]} parts
   * @param {() => void} onClose
   */
  open(title, subtitle, parts, onClose) {
    this.#onClose?.();
    this.#onClose = onClose;
    const header = make(
      "header",
      {},
      make("h2", {}, title),
      make("span", { className: "faint grow" }, subtitle),
      tool("close", "Close", () => this.close()),
    );
    Object.assign(fill(this.#element, header, ...parts), { hidden: false, ariaLabel: title });
  }

  close() {
    this.#onClose?.();
    this.#onClose = undefined;
    fill(this.#element).hidden = true;
  }
}
