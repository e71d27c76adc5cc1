// The status line: how far the work has come, and the rows that the last change has computed and reused.

import { byId } from "./dom.js";
import { percent, whole } from "./numbers.js";

const TROUBLES = {
  lost: "The server has stopped. Waiting for it to start again…",
  full: "Too many pages of this explorer are open. Close another, and this one goes on.",
  replaced: "Another server has this port now. Open the address that it printed.",
};

export class Status {
  /** Each lane's latest answer, if it has had one. @type {Map<string, Partial<Progress>>} */
  #lanes = new Map();
  /** Those that the last change set to work. @type {Set<string>} */
  #recent = new Set();
  #isChanging = false;
  /** @type {LinkState} */
  #link = "open";
  #isIngesting = false;

  /** @param {string} lane */
  begin(lane) {
    if (!this.#isChanging) {
      this.#recent.clear();
      this.#isChanging = true;
      queueMicrotask(() => {
        this.#isChanging = false;
        this.#show();
      });
    }
    this.#lanes.set(lane, {});
    this.#recent.add(lane);
  }

  /** @param {Answer & Partial<Progress>} answer */
  take({ lane, error, exact, fraction, computed, reused }) {
    this.#lanes.set(lane, { error, exact, fraction, computed, reused });
    this.#show();
  }

  /** @param {string} lane */
  forget(lane) {
    this.#lanes.delete(lane);
    this.#show();
  }

  /** @param {LinkState} link */
  showLink(link) {
    this.#link = link;
    this.#show();
  }

  /** @param {boolean} isIngesting */
  showIngest(isIngesting) {
    this.#isIngesting = isIngesting;
    this.#show();
  }

  #show() {
    const lanes = [...this.#lanes.values()];
    const busy = lanes.filter((lane) => !lane.exact && !lane.error);
    const done = Math.min(...busy.map((lane) => lane.fraction ?? 1));
    const failures = lanes.filter((lane) => lane.error).length;
    const [state, text] =
      this.#link !== "open"
        ? ["failed", TROUBLES[this.#link]]
        : this.#isIngesting
          ? ["busy", `Ingesting${done > 0 && done < 1 ? `, ${percent(done)} read` : ""}`]
          : busy.length
            ? ["busy", done < 1 ? `Refining, ${percent(done)} done` : "Working"]
            : failures
              ? ["failed", `${failures} ${failures === 1 ? "request" : "requests"} failed`]
              : ["done", lanes.length ? "Exact" : "Ready"];
    Object.assign(byId("progress"), { textContent: text }).dataset.state = state;

    const recent = [...this.#recent].flatMap((lane) => this.#lanes.get(lane) ?? []);
    const names = new Set(recent.flatMap((lane) => Object.keys({ ...lane.computed, ...lane.reused })));
    // No row is computed twice, but several panels may reuse it
    const work = [...names]
      .map((name) => {
        const computed = recent.reduce((sum, lane) => sum + (lane.computed?.[name] ?? 0), 0);
        const needed = Math.max(...recent.map((lane) => (lane.computed?.[name] ?? 0) + (lane.reused?.[name] ?? 0)));
        return `${name}: ${whole(computed)} computed, ${whole(Math.max(needed - computed, 0))} reused`;
      })
      .join(" · ");
    byId("work").textContent = work || (state === "done" && recent.length ? "No calculator was needed" : "");
  }
}
