// Nested HEALPix cells (Gorski et al. 2005), as doubles, which hold them exactly up to order 24.

const SPREAD = Uint32Array.from({ length: 4096 }, (_, bits) => parseInt(bits.toString(2), 4));

/** With a zero between each two bits. @param {number} bits */
const spread = (bits) => SPREAD[bits >> 12] * 2 ** 24 + SPREAD[bits & 4095];

/** In degrees. @param {number} order */
export const cellWidth = (order) => 58.6323 / 2 ** order;

/**
 * @param {number} order
 * @param {Vector} vector
 */
function cellNumber(order, vector) {
  const side = 1 << order;
  const z = vector[2];
  const quadrant = (Math.atan2(vector[1], vector[0]) * (2 / Math.PI) + 4) % 4;
  let face, x, y;
  if (Math.abs(z) <= 2 / 3) {
    const rising = (side * (0.5 + quadrant - 0.75 * z)) | 0;
    const falling = (side * (0.5 + quadrant + 0.75 * z)) | 0;
    const [up, down] = [rising >> order, falling >> order];
    face = up === down ? up | 4 : up < down ? up & 3 : (down & 3) + 8;
    x = falling & (side - 1);
    y = side - 1 - (rising & (side - 1));
  } else {
    const cap = quadrant | 0;
    const reach = side * Math.sqrt((3 * (vector[0] * vector[0] + vector[1] * vector[1])) / (1 + Math.abs(z)));
    const east = Math.min(((quadrant - cap) * reach) | 0, side - 1);
    const west = Math.min(((1 - quadrant + cap) * reach) | 0, side - 1);
    face = z > 0 ? cap : cap + 8;
    x = z > 0 ? side - 1 - west : east;
    y = z > 0 ? side - 1 - east : west;
  }
  return face * side * side + spread(x) + 2 * spread(y);
}

/**
 * Gives the place in a frame's arrays of the cell that holds a vector, or -1.
 * @param {Frame} frame
 */
export function cellFinder({ order, firsts, places, counts }) {
  let run = 0; // neighbouring pixels mostly lie in one run of cells
  return (/** @type {Vector} */ vector) => {
    const number = cellNumber(order, vector);
    if (number < firsts[run] || (run + 1 < firsts.length && number >= firsts[run + 1])) {
      let end = firsts.length;
      for (run = 0; end - run > 1; ) {
        const middle = (run + end) >> 1;
        if (firsts[middle] <= number) run = middle;
        else end = middle;
      }
    }
    const place = places[run] + number - firsts[run];
    return number >= firsts[run] && place < (run + 1 < places.length ? places[run + 1] : counts.length) ? place : -1;
  };
}
