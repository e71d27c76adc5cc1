// What the page's modules share. Requests are defined by messages.py; answers by the files that desk.py calls.

type Pair = [number, number];
type Vector = [number, number, number];
type Box = { left: number; top: number; width: number; height: number };
type Parameter = boolean | number | string | number[];
type Shade = "log" | "linear" | "equalised";
type LinkState = "open" | "lost" | "full" | "replaced";

interface Brush {
  cone?: Vector;
  spans?: { of: string; low: number; high: number; wraps: boolean }[];
  of?: string;
  values?: (string | null)[];
}

/** A panel, as the URL holds it. */
interface Spec {
  kind: "sky" | "density" | "histogram";
  x?: string;
  y?: string;
  xRange?: Pair;
  yRange?: Pair;
  xLog?: boolean;
  yLog?: boolean;
  colour?: string;
  /** Of `colour`, if not the mean. */
  statistic?: string;
  shade?: Shade;
  galactic?: boolean;
  /** The centre in the panel's own frame, and the degrees across. */
  view?: Vector;
  brush?: Brush;
}

interface State {
  catalog: string;
  where: string;
  parameters: Record<string, Parameter>;
  columns: string[];
  /** None until the catalog has given its first look. */
  panels?: Spec[];
}

interface Choice {
  catalog: string;
  where: string;
  parameters: Record<string, Parameter>;
  brushes: Brush[];
  columns: string[];
}

interface Figure {
  axes?: { of: string; bins: number; range?: Pair; log: boolean }[];
  colour?: string;
  statistic?: string;
  order?: number;
  disc?: Vector;
}

interface Answer {
  lane: string;
  id: number;
  error?: string;
}

interface Attribute {
  name: string;
  term: string;
  type: string;
  unit: string | null;
  description: string | null;
  own: boolean;
  computed: number | null;
}

interface Overview extends Answer {
  attributes: Attribute[];
  positions: boolean;
  size: number | null;
  layout: { panels: Spec[]; columns: string[] };
  state?: string;
  moved?: string[];
  ingesting?: boolean;
  /** Alone, during an ingest. */
  read?: number;
}

interface Progress extends Answer {
  exact: boolean;
  fraction: number;
  rows: number;
  outside?: number;
  computed: Record<string, number>;
  reused: Record<string, number>;
}

interface FrameAxis {
  name: string;
  range: Pair;
  bins: number;
  unit?: string | null;
  log?: boolean;
  reversed?: boolean;
  wraps?: boolean;
  labels?: (string | null)[];
}

interface Frame extends Progress {
  counts: Float32Array | Float64Array;
  means?: Float64Array;
  /** What they are, such as "median mag". The panel may have been asked for another since. */
  colour?: string;
  unit?: string | null;
  axes: FrameAxis[];
  order: number;
  firsts: Float64Array;
  places: Float64Array;
  x?: Float64Array;
  y?: Float64Array;
}

interface Column {
  name: string;
  unit: string | null;
  description: string | null;
  text: boolean;
  cells: (string | null)[];
}

interface Account {
  text: string;
  how: string;
  caveats: string[];
  row_caveats: string[];
  inputs: Account[];
}

interface Step {
  mark: string;
  label: string;
  note: string;
  kind: string;
  inputs: string[];
  parameters: Record<string, string>;
}

interface Theme {
  text: string;
  faint: string;
  grid: string;
  line: string;
  panel: string;
  plot: string;
  bar: string;
  font: string;
  counts: string[];
  means: string[];
}

/** The geometry and drawing of a panel. Points are in CSS pixels from the corner of its canvas. */
interface Chart {
  area: Box;
  dots?: import("./static/dots.js").Dots;
  resize(width: number, height: number): void;
  figure(size: number | null): Figure;
  /** False if it has moved, and needs another frame before it shows anything. */
  accept(frame: Frame, theme: Theme): boolean;
  /** Keep the bounds that were found, or find them anew. */
  hold(isHeld: boolean): void;
  draw(context: CanvasRenderingContext2D, theme: Theme, isHurried: boolean): void;
  pan(dx: number, dy: number): void;
  zoom(factor: number, at: Pair): void;
  brushBetween(from: Pair, to: Pair): Brush | undefined;
  brushMoved(brush: Brush, dx: number, dy: number): Brush | undefined;
  outline(brush: Brush): Pair[][];
  readout(at: Pair, dot: number | undefined): [string, string][];
}

/** What the parts of the page know of the whole. */
interface Page {
  state: State;
  overview?: Overview;
  link: import("./static/link.js").Link;
  status: import("./static/status.js").Status;
  theme: Theme;
  isSelecting: boolean;
  choice(without?: Spec): Choice;
  /** After a change of the state. */
  sync(): void;
  attributes(): Attribute[];
  renewAttributes(): Promise<void>;
  /** A row of those that a request listed, with the values of some expressions too. */
  inspect(request: number, row: number, shown?: string[]): void;
}
