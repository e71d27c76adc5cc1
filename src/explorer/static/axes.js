// A plot's scales, and the axes that show them.

import { brief, compact, rounded, ticks, titled } from "./numbers.js";

const TURN = 360;

export class Scale {
  /**
   * @param {FrameAxis} axis
   * @param {Pair} range
   * @param {Pair} pixels of the lowest value and the highest
   */
  constructor(axis, range, pixels) {
    this.axis = axis;
    this.range = range;
    this.start = pixels[axis.reversed ? 1 : 0];
    this.end = pixels[axis.reversed ? 0 : 1];
    this.low = axis.log ? Math.log(range[0]) : range[0];
    this.high = axis.log ? Math.log(range[1]) : range[1];
  }

  /** @param {number} value */
  pixel(value) {
    const share = ((this.axis.log ? Math.log(value) : value) - this.low) / (this.high - this.low);
    return this.start + share * (this.end - this.start);
  }

  /** @param {number} pixel */
  value(pixel) {
    const along = this.low + ((pixel - this.start) / (this.end - this.start)) * (this.high - this.low);
    return this.axis.log ? Math.exp(along) : along;
  }

  /**
   * The pixels at the ends of a brush's span. One of longitudes shows in each turn that is in view.
   * @param {{low: number, high: number, wraps?: boolean}} span
   */
  stretches({ low, high, wraps }) {
    const first = Math.floor((this.range[0] - high) / TURN) + 1;
    const turns = wraps || this.axis.wraps ? [first, first + 1] : [];
    const shown = turns.filter((turn) => low + turn * TURN < this.range[1]);
    const isOneTurn = this.range[1] - this.range[0] <= TURN;
    return (isOneTurn && shown.length ? shown : [0]).map((turn) =>
      [low, high].map((end) => this.pixel(end + turn * TURN)),
    );
  }

  /**
   * The values at two pixels, ascending, and with the digits that this part of a pixel needs.
   * @param {number[]} pixels
   * @param {number} part
   */
  between(pixels, part) {
    const ends = pixels.map((pixel) => rounded(this.value(pixel), this.value(pixel + part) - this.value(pixel)));
    return /** @type {Pair} */ (ends.sort((first, second) => first - second));
  }

  /** @param {(pixel: number) => number} origin the pixel whose value each pixel is to show */
  moved(origin) {
    const [low, high] = this.between([this.start, this.end].map(origin), 0.05);
    const isSound = high - low > 1e-11 * Math.abs(high) && high - low < 1e300 && (!this.axis.log || low > 1e-300);
    return /** @type {Pair} */ (isSound ? [low, high] : this.range);
  }

  /**
   * @param {number} gap the least between two, in pixels
   * @returns {[number, string][]}
   */
  ticks(gap) {
    const { labels, log, name } = this.axis;
    const length = Math.abs(this.end - this.start);
    if (labels) {
      const stride = Math.ceil((24 * (this.high - this.low)) / length);
      const all = labels.map((label, place) => /** @type {[number, string]} */ ([place + 0.5, label ?? "null"]));
      return all.filter(([value], place) => place % stride === 0 && value > this.low && value < this.high);
    }
    const values = ticks(this.range, length / gap, log);
    if (name === COUNTS) return values.filter(Number.isInteger).map((value) => [value, compact(value)]);
    const longest = Math.max(...values.map((value) => brief(value, 15).length));
    const spaced = longest > 8 && gap > 50 ? ticks(this.range, length / (9 * longest), log) : values;
    return spaced.map((value) => [value, brief(value, 15)]);
  }
}

export const COUNTS = "sources per bin";

/**
 * Beneath the picture.
 * @param {CanvasRenderingContext2D} context
 * @param {Box} area
 * @param {Scale[]} scales
 * @param {Theme} theme
 */
export function drawAxes(context, { left, top, width, height }, [x, y], theme) {
  const bottom = top + height;
  const [across, up] = [x.ticks(62), y.ticks(36)];
  context.fillStyle = theme.plot;
  context.fillRect(left, top, width, height);
  context.fillStyle = theme.grid;
  for (const [value] of x.axis.labels ? [] : across) context.fillRect(Math.floor(x.pixel(value)), top, 1, height);
  for (const [value] of up) context.fillRect(left, Math.floor(y.pixel(value)), width, 1);
  context.fillStyle = theme.line;
  context.fillRect(left - 1, top, 1, height + 1);
  context.fillRect(left, bottom, width, 1);
  for (const [value] of across) context.fillRect(Math.floor(x.pixel(value)), bottom, 1, 5);
  for (const [value] of up) context.fillRect(left - 5, Math.floor(y.pixel(value)), 5, 1);

  Object.assign(context, { fillStyle: theme.faint, textAlign: "center", textBaseline: "middle" });
  const room = width / across.length - 4;
  for (const [value, text] of across)
    context.fillText(x.axis.labels ? cut(context, text, room) : text, x.pixel(value), bottom + 14);
  context.textAlign = "right";
  for (const [value, text] of up) context.fillText(text, left - 8, y.pixel(value), left - 10);

  Object.assign(context, { fillStyle: theme.text, textAlign: "center" });
  context.fillText(cut(context, titled(x.axis.name, x.axis.unit), width), left + width / 2, bottom + 31);
  if (up.some(([, text]) => context.measureText(text).width > left - 27)) return; // the panel's header names it too
  context.save();
  context.translate(13, top + height / 2);
  context.rotate(-Math.PI / 2);
  context.fillText(cut(context, titled(y.axis.name, y.axis.unit), height), 0, 0);
  context.restore();
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {string} text
 * @param {number} room
 */
function cut(context, text, room) {
  const { width } = context.measureText(text);
  return width <= room ? text : `${text.slice(0, Math.max(Math.floor((text.length * room) / width) - 1, 1))}…`;
}
