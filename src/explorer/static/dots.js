// Single sources, each in the colour of the cell that holds it.

const ROUND_UP_TO = 5000; // more are squares, which are as small and much quicker
const REACH = 7;

export class Dots {
  /** Where each was last drawn: x and y in turn. */
  #places;
  #order;
  #levels;

  /**
   * @param {Frame} frame
   * @param {import("./shading.js").Shading} shading
   * @param {(x: number, y: number) => number} cellOf
   */
  constructor(frame, shading, cellOf) {
    const [x, y] = /** @type {Float64Array[]} */ ([frame.x, frame.y]);
    this.x = x;
    this.y = y;
    this.request = frame.id;
    this.shading = shading;
    this.#levels = Uint8Array.from(x, (own, dot) => shading.levels[cellOf(own, y[dot])]);
    this.#order = Uint32Array.from(x.keys()).sort((first, second) => this.#levels[first] - this.#levels[second]);
    this.#places = new Float32Array(2 * x.length).fill(NaN);
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {(x: number, y: number) => Pair} project
   */
  draw(context, project) {
    const count = this.x.length;
    const radius = count > ROUND_UP_TO ? 1 : count > 1500 ? 1.5 : count > 200 ? 2.2 : 3.2;
    let level = -1;
    for (const dot of this.#order) {
      const [x, y] = project(this.x[dot], this.y[dot]);
      this.#places[2 * dot] = x;
      this.#places[2 * dot + 1] = y;
      if (this.#levels[dot] !== level) context.fillStyle = this.shading.css((level = this.#levels[dot]));
      if (count > ROUND_UP_TO) {
        context.fillRect(x - radius, y - radius, 2 * radius, 2 * radius);
      } else {
        context.beginPath();
        context.arc(x, y, radius, 0, 2 * Math.PI);
        context.fill();
      }
    }
  }

  /** @type {(dot: number) => Pair} */
  placeOf = (dot) => [this.#places[2 * dot], this.#places[2 * dot + 1]];

  /** @param {Pair} at */
  nearest([x, y]) {
    let [best, least] = [-1, REACH ** 2];
    for (let dot = 0; dot < this.x.length; dot++) {
      const distance = (this.#places[2 * dot] - x) ** 2 + (this.#places[2 * dot + 1] - y) ** 2;
      if (distance < least) [best, least] = [dot, distance];
    }
    return best < 0 ? undefined : best;
  }
}
