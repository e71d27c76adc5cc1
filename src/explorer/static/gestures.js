// The pointer and the keyboard on a panel.

import { holds } from "./graticule.js";
import { clamp } from "./numbers.js";

const SLOP = 4; // pixels; a shorter drag is a click
const KEY_STEP = 40;
const ARROWS = /** @type {Record<string, Pair>} */ ({
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  ArrowUp: [0, -1],
  ArrowDown: [0, 1],
});

/**
 * @param {import("./panel.js").Panel} panel
 * @param {Page} page
 */
export function followGestures(panel, page) {
  const { canvas, spec } = panel;
  /** @type {{from: Pair, last: Pair, isDrag: boolean, selects: boolean, grabbed?: Brush} | undefined} */
  let press;
  /** @type {(event: MouseEvent) => Pair} */
  const pointOf = (event) => {
    const box = canvas.getBoundingClientRect();
    return [event.clientX - box.left, event.clientY - box.top];
  };

  canvas.onpointerdown = (event) => {
    if (event.button) return;
    const at = pointOf(event);
    const grabbed = panel.overlay.isOnBrush(at) && !event.shiftKey ? spec.brush : undefined;
    press = { from: at, last: at, isDrag: false, selects: event.shiftKey !== page.isSelecting, grabbed };
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = (event) => {
    const at = pointOf(event);
    if (!press) return panel.overlay.hover(at);
    const { from, last, grabbed, selects } = press;
    if (!(press.isDrag ||= Math.hypot(at[0] - from[0], at[1] - from[1]) > SLOP)) return;
    press.last = at;
    panel.overlay.hover();
    if (grabbed) panel.brush(panel.chart.brushMoved(grabbed, at[0] - from[0], at[1] - from[1]) ?? spec.brush);
    else if (selects) panel.brush(panel.chart.brushBetween(from, at) ?? spec.brush);
    else panel.move((chart) => chart.pan(at[0] - last[0], at[1] - last[1]));
  };
  canvas.onpointerup = () => {
    if (press && !press.isDrag) {
      const isPicked = holds(panel.chart.area, press.from) && panel.pick(press.from);
      if (!isPicked && press.selects && !press.grabbed) panel.brush(undefined);
    }
    press = undefined;
  };
  canvas.onpointercancel = () => (press = undefined);
  canvas.onpointerleave = () => panel.overlay.hover();
  canvas.ondblclick = () => panel.reset();

  const onWheel = (/** @type {WheelEvent} */ event) => {
    event.preventDefault();
    const pixels = event.deltaY * (event.deltaMode ? 33 : 1) * (event.ctrlKey ? 4 : 1); // a pinch comes with Ctrl
    panel.overlay.hover();
    panel.move((chart) => chart.zoom(2 ** clamp(-pixels / 240, -1, 1), pointOf(event)));
  };
  canvas.addEventListener("wheel", onWheel, { passive: false });

  canvas.onkeydown = (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const { left, top, width, height } = panel.chart.area;
    /** @type {(across: number, down: number) => Pair} */
    const at = (across, down) => [left + across * width, top + down * height];
    const [dx, dy] = (ARROWS[event.key] ?? []).map((sign) => sign * KEY_STEP);
    if (event.key in ARROWS && event.shiftKey && spec.brush)
      panel.brush(panel.chart.brushMoved(spec.brush, dx / 4, dy / 4) ?? spec.brush);
    else if (event.key in ARROWS) panel.move((chart) => chart.pan(-dx, -dy));
    else if ("+=-".includes(event.key))
      panel.move((chart) => chart.zoom(event.key === "-" ? 1 / 1.5 : 1.5, at(0.5, 0.5)));
    else if (event.key === "0") panel.reset();
    else if (event.key === "Escape" && spec.brush) panel.brush(undefined);
    else if (event.key !== "Enter") return;
    else if (spec.kind === "sky") panel.brush(panel.chart.brushBetween(at(0.5, 0.5), at(0.5, 0.3)));
    else panel.brush(panel.chart.brushBetween(at(0.3, 0.3), at(0.7, 0.7)));
    event.preventDefault();
    event.stopPropagation();
  };
}
