// The socket to the server. Each lane has one request at a time, and a new one cancels the one before.

const RETRY_MS = 500;
const TRY_LATER = 1013; // the server has all the pages that it takes

export class Link {
  /** @type {WebSocket | undefined} */
  #socket;
  /** @type {Map<string, {id: number, key: string, take: (answer: any) => void}>} */
  #lanes = new Map();
  /** @type {object[]} */
  #batch = [];
  #lastId = 0;

  /** @param {(state: LinkState) => void} onChange */
  constructor(onChange) {
    this.onChange = onChange;
    this.#connect();
  }

  get isOpen() {
    return this.#socket?.readyState === WebSocket.OPEN;
  }

  /**
   * @param {string} lane
   * @param {object | null} ask
   * @param {(answer: any) => void} take
   */
  ask(lane, ask, take, urgent = false, key = "") {
    if (!this.isOpen) return take({ lane, id: 0, error: "the explorer's server is not running" });
    const id = ++this.#lastId;
    this.#lanes.set(lane, { id, key, take });
    if (this.#batch.push({ lane, id, urgent, ask }) === 1) {
      queueMicrotask(() => this.#socket?.send(JSON.stringify(this.#batch.splice(0))));
    }
  }

  /**
   * Asks, unless that is what the lane was last asked. Says whether it did.
   * @param {string} lane
   * @param {object} ask
   * @param {(answer: any) => void} take
   */
  want(lane, ask, take, urgent = false, key = JSON.stringify(ask)) {
    if (!this.isOpen || this.#lanes.get(lane)?.key === key) return false;
    this.ask(lane, ask, take, urgent, key);
    return true;
  }

  /** @param {string} lane */
  cancel(lane) {
    if (this.isOpen && this.#lanes.has(lane)) this.ask(lane, null, () => {});
    this.#lanes.delete(lane);
  }

  #connect(wasFull = false) {
    const socket = (this.#socket = new WebSocket(`ws://${location.host}${location.pathname}socket`));
    socket.binaryType = "arraybuffer";
    const announce = () => socket.readyState === WebSocket.OPEN && this.onChange("open");
    socket.onopen = () => (wasFull ? setTimeout(announce, RETRY_MS) : announce()); // a refusal opens it too
    socket.onmessage = (event) => {
      const answer = unpacked(event.data);
      const lane = this.#lanes.get(answer.lane);
      if (lane?.id === answer.id) lane.take(answer);
    };
    socket.onclose = ({ code }) => {
      this.#lanes.clear();
      this.onChange(code === TRY_LATER ? "full" : "lost");
      setTimeout(() => this.#retry(code === TRY_LATER), RETRY_MS);
    };
  }

  async #retry(wasFull = false) {
    const isOurs = await knowsToken().catch(() => undefined);
    if (isOurs) return this.#connect(wasFull);
    this.onChange(isOurs === false ? "replaced" : "lost");
    setTimeout(() => this.#retry(), RETRY_MS);
  }
}

/** Anyone may have taken the port since the server stopped, and must not be shown the token. */
async function knowsToken() {
  const [challenge, encoder] = [crypto.randomUUID(), new TextEncoder()];
  const token = encoder.encode(location.pathname.split("/")[1]);
  const key = await crypto.subtle.importKey("raw", token, { name: "HMAC", hash: "SHA-256" }, false, ["sign"]);
  const signed = new Uint8Array(await crypto.subtle.sign("HMAC", key, encoder.encode(challenge)));
  const proof = await (await fetch(`/proof?of=${challenge}`, { referrerPolicy: "no-referrer" })).text();
  return proof === Array.from(signed, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

/**
 * As wire.py packs it.
 * @param {ArrayBuffer} data
 * @returns {Answer}
 */
function unpacked(data) {
  const length = new DataView(data).getUint32(0, true);
  const { fields, arrays } = JSON.parse(new TextDecoder().decode(new Uint8Array(data, 8, length)));
  let end = 8 + length;
  for (const [name, bytes, size] of arrays) {
    const start = 8 * Math.ceil(end / 8);
    fields[name] = new (bytes === 4 ? Float32Array : Float64Array)(data, start, size);
    end = start + bytes * size;
  }
  return fields;
}
