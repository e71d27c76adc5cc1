// Hammer's equal-area projection about any centre. It serves from the whole sky down to arcseconds, with east to the left.

export const RADIAN = 180 / Math.PI;
export const WHOLE_SKY = 4 * Math.SQRT2 * RADIAN; // its width, in degrees at the centre's scale

/** The Galactic axes, in ICRS. @type {Vector[]} */
const GALACTIC = [
  [-0.0548756577126198, -0.8734370519557791, -0.4838350736164183],
  [0.4941094371971076, -0.4448297212220537, 0.7469821839845096],
  [-0.8676661375571625, -0.1980763372750705, 0.4559838136911523],
];

/** @type {(first: Vector, second: Vector) => number} */
const dot = (first, second) => first[0] * second[0] + first[1] * second[1] + first[2] * second[2];

/** @type {(axes: Vector[], x: number, y: number, z: number) => Vector} */
const mixed = ([a, b, c], x, y, z) => [
  a[0] * x + b[0] * y + c[0] * z,
  a[1] * x + b[1] * y + c[1] * z,
  a[2] * x + b[2] * y + c[2] * z,
];

/**
 * A position as a unit vector in ICRS.
 * @param {number} longitude
 * @param {number} latitude
 * @returns {Vector}
 */
export function vectorOf(longitude, latitude, galactic = false) {
  const across = Math.cos(latitude / RADIAN);
  const [x, y, z] = [
    across * Math.cos(longitude / RADIAN),
    across * Math.sin(longitude / RADIAN),
    Math.sin(latitude / RADIAN),
  ];
  return galactic ? mixed(GALACTIC, x, y, z) : [x, y, z];
}

/**
 * @param {Vector} vector
 * @returns {Pair}
 */
export function positionOf(vector, galactic = false) {
  const [x, y, z] = galactic ? GALACTIC.map((axis) => dot(axis, vector)) : vector;
  return [(Math.atan2(y, x) * RADIAN + 360) % 360, Math.atan2(z, Math.hypot(x, y)) * RADIAN];
}

/** In degrees. @type {(first: Vector, second: Vector) => number} */
export const separation = (first, second) =>
  2 * RADIAN * Math.asin(Math.min(Math.hypot(first[0] - second[0], first[1] - second[1], first[2] - second[2]) / 2, 1));

/** A position, and east and north there. @type {(longitude: number, latitude: number, galactic?: boolean) => Vector[]} */
const axesAt = (longitude, latitude, galactic) => [
  vectorOf(longitude, latitude, galactic),
  vectorOf(longitude + 90, 0, galactic),
  vectorOf(longitude, latitude + 90, galactic),
];

/** The edge of a cone. @param {Vector} cone */
export function circle([ra, dec, radius]) {
  const [axes, along, across] = [axesAt(ra, dec), Math.cos(radius / RADIAN), Math.sin(radius / RADIAN)];
  const turns = Array.from({ length: 181 }, (_, place) => (2 * place) / RADIAN);
  return turns.map((turn) => mixed(axes, along, across * Math.cos(turn), across * Math.sin(turn)));
}

export class Projection {
  /**
   * @param {Vector} view its centre, and the degrees across the widest 2:1 box that the area holds
   * @param {Box} area
   * @param {boolean} galactic
   */
  constructor(view, area, galactic) {
    this.view = view;
    this.area = area;
    this.galactic = galactic;
    this.axes = axesAt(view[0], view[1], galactic);
    this.scale = (Math.min(area.width, 2 * area.height) * RADIAN) / view[2]; // pixels to a radian
    this.x = area.left + area.width / 2;
    this.y = area.top + area.height / 2;
  }

  /**
   * @param {Vector} vector
   * @returns {Pair}
   */
  pointOf(vector) {
    const [ahead, east, north] = [dot(this.axes[0], vector), dot(this.axes[1], vector), dot(this.axes[2], vector)];
    const [across, half] = [Math.sqrt(ahead * ahead + east * east), Math.atan2(east, ahead) / 2];
    const factor = this.scale * Math.sqrt(2 / (1 + across * Math.cos(half)));
    return [this.x - 2 * factor * across * Math.sin(half), this.y - factor * north];
  }

  /**
   * Nothing beyond the edge of the sky.
   * @param {number} pixelX
   * @param {number} pixelY
   */
  vectorAt(pixelX, pixelY) {
    const x = (this.x - pixelX) / this.scale;
    const y = (this.y - pixelY) / this.scale;
    const square = 1 - (x * x) / 16 - (y * y) / 4;
    if (square <= 0.5) return undefined;
    const root = Math.sqrt(square);
    const a = 2 * square - 1;
    const b = (root * x) / 2;
    const across = Math.sqrt(a * a + b * b);
    return mixed(this.axes, (a * a - b * b) / across, (2 * a * b) / across, root * y);
  }

  /** Degrees from the centre to the corners of the area; 180 if those are off the sky. */
  get reach() {
    const corner = this.vectorAt(this.area.left, this.area.top);
    return corner ? separation(corner, this.axes[0]) : 180;
  }

  /**
   * A curve on the sky, cut where it leaves one edge of the map for the other.
   * @param {Vector[]} vectors
   */
  lines(vectors) {
    /** @type {Pair[][]} */
    const lines = [];
    let before = 0;
    for (const vector of vectors) {
      const longitude = Math.atan2(dot(this.axes[1], vector), dot(this.axes[0], vector));
      if (!lines.length || Math.abs(longitude - before) > Math.PI) lines.push([]);
      lines[lines.length - 1].push(this.pointOf(vector));
      before = longitude;
    }
    return lines;
  }
}
