// Turns the points of history into the columns of a chart.

import { colourOf, token, turnOf } from "../lib/colours.js";
import { keyOf } from "./holders.js";

/** @import { Band } from "../lib/chart.js" */
/** @import { Point } from "./types.js" */

const COLUMNS = 300;
const MAX_BANDS = 24;

/**
 * Each column has the points that held at some time in it. Its edges are fixed, so the picture scrolls steadily.
 * @param {Point[]} points
 * @param {number} from
 * @param {number} to
 */
export function columnsOf(points, from, to) {
  const width = 2 ** Math.round(Math.log2((to - from) / COLUMNS));
  /** @type {{time: number, isCarried: boolean, points: Point[]}[]} */
  const columns = [];
  let next = Math.max(
    points.findLastIndex((point) => point.time_ms <= from - width),
    0,
  );
  for (let time = Math.floor(from / width) * width; time < to + width; time += width) {
    const first = next;
    while (next < points.length && points[next].time_ms < Math.min(time + width, to + 1)) next += 1;
    const isCarried = next === first;
    if (isCarried && columns.at(-1)?.isCarried && time < to) continue;
    columns.push({ time, isCarried, points: points.slice(isCarried ? Math.max(first - 1, 0) : first, next) });
  }
  return columns;
}

/**
 * A column shows its fullest point, so a short rise is never lost.
 * @param {ReturnType<typeof columnsOf>} columns
 * @param {"managed" | "network"} memory
 * @param {string | undefined} selected
 */
export function stackOf(columns, memory, selected) {
  const zeros = () => columns.map(() => 0);
  const [totals, peaks] = [zeros(), zeros()];
  /** @type {Map<string, Required<Band> & {most: number}>} */
  const byKey = new Map();
  columns.forEach(({ points, isCarried }, column) => {
    if (points.length === 0) return;
    const stacks = points.map((point) => point[memory]);
    const fullest = stacks.reduce((best, stack) => (stack.held >= best.held ? stack : best));
    totals[column] = fullest.held;
    // A peak belongs to its own instant, and does not hold until the next point.
    peaks[column] = isCarried ? fullest.held : Math.max(...stacks.map((stack) => stack.peak));
    for (const layer of fullest.top) {
      const key = (layer.key ??= keyOf(layer));
      let band = byKey.get(key);
      if (!band) {
        const label = layer.slot === undefined ? layer.name : `${layer.name} · ${layer.slot}`;
        byKey.set(key, (band = { key, label, colour: colourOf(key), values: zeros(), peaks: zeros(), most: 0 }));
      }
      band.values[column] += layer.held;
      band.peaks[column] += isCarried ? layer.held : layer.peak;
      band.most = key === selected ? Infinity : Math.max(band.most, layer.held);
    }
  });

  const largest = [...byKey.values()].sort((a, b) => b.most - a.most).slice(0, MAX_BANDS);
  /** @type {Band[]} */
  const bands = largest.sort((a, b) => turnOf(a.key) - turnOf(b.key));
  const others = totals.map((total, column) => bands.reduce((rest, band) => rest - band.values[column], total));
  if (others.some((value) => value > 0)) bands.push({ label: "All others", colour: token("others"), values: others });
  return { times: columns.map(({ time }) => time), bands, peaks };
}
