// Where the cells of a segment map go. All lengths are CSS pixels.

import { isHeld } from "./cells.js";

/** @import { CellKind } from "./cells.js" */

/**
 * @typedef {object} Run Segments of one holder and one kind.
 * @property {CellKind} kind
 * @property {number} count
 * @property {string} [key] What a click selects.
 * @property {string} [label] Written on the map where there is room.
 * @property {string} [colour]
 */

/**
 * @template {Run} [R=Run]
 * @typedef {object} Group A slot or a pool.
 * @property {string} label
 * @property {string} [note] Follows the label in a quieter type.
 * @property {string} [tone] The design token that colours the note, such as `bad`.
 * @property {R[]} runs
 * @property {boolean} [fills] It comes last, and takes what room is left, at a scale of its own.
 */

/** @typedef {{pitch: number, perCell: number}} Scale */
/** @typedef {Scale & {x: number, y: number, columns: number, runs: Run[], cells: number}} Block */
/** @typedef {{group: Group, x: number, y: number, width: number, height: number, blocks: Block[]}} Box */

export const HEADING = 18;
const GAP = 10;
const MIN_BOX_WIDTH = 190;
const MIN_FILLER_HEIGHT = HEADING + 10;

/** Small groups stand side by side only if they would not fit below each other at this scale. */
const COMFORTABLE = { pitch: 12, perCell: 1 };

/** The pitch at which a few held segments are shown when the rest are too small to count. */
const ENLARGED = { pitch: 16, perCell: 1 };

/** @type {Scale[]} From the finest to the coarsest. */
const SCALES = [
  ...[20, 16, 14, 12, 11, 10, 9, 8, 7, 6, 5].map((pitch) => ({ pitch, perCell: 1 })),
  ...Array.from({ length: 32 }, (_, power) => [7, 6].map((pitch) => ({ pitch, perCell: 2 * 2 ** power }))).flat(),
];

/** A step of zoom about doubles the area. */
const SCALES_PER_ZOOM = 2;

/** @param {Run[]} runs */
const sum = (runs) => runs.reduce((total, run) => total + run.count, 0);

/**
 * Lays the groups out at the finest scale that fits, and then `zoom` steps finer.
 * @param {Group[]} groups
 * @param {number} width
 * @param {number} height
 * @param {number} zoom
 */
export function layOut(groups, width, height, zoom) {
  const filler = groups.length > 1 && groups.at(-1)?.fills ? groups.at(-1) : undefined;
  const measured = (filler ? groups.slice(0, -1) : groups).map(measure);
  const available = height - (filler ? MIN_FILLER_HEIGHT + GAP : 0);
  const isCrowded = measured.length > 3 && flow(measured, COMFORTABLE, width, 1).bottom > available;
  const lanes = isCrowded ? Math.max(1, Math.floor((width + GAP) / (MIN_BOX_WIDTH + GAP))) : 1;
  const heightAt = (/** @type {Scale} */ scale) => flow(measured, scale, width, lanes).bottom;
  const least = heightAt(SCALES[SCALES.length - 1]);
  // With very many groups no scale fits, and the map scrolls.
  const room = least <= available ? available : 1.2 * least;
  const fitted = SCALES.findIndex((scale) => heightAt(scale) <= room);
  const step = Math.max(fitted - zoom * SCALES_PER_ZOOM, 0);
  const { boxes, bottom } = flow(measured, SCALES[step], width, lanes);

  if (filler) {
    const rest = measure(filler);
    const [top, left] = [bottom + GAP, Math.max(height - bottom - GAP, MIN_FILLER_HEIGHT)];
    const scales = SCALES.filter(({ pitch }) => pitch <= SCALES[step].pitch);
    const scale = scales.find((scale) => box(rest, scale, 0, top, width).height <= left) ?? SCALES[step];
    boxes.push(box(rest, scale, 0, top, width));
  }
  const extent = boxes.reduce((most, { y, height }) => Math.max(most, y + height), 0);
  return { boxes, extent, perCell: SCALES[step].perCell, canZoomIn: step > 0 };
}

/** @param {Group} group */
function measure(group) {
  const held = group.runs.filter((run) => isHeld(run.kind));
  return { group, held, total: sum(group.runs), heldTotal: sum(held) };
}

/**
 * Small groups stand side by side, and large ones take the whole width.
 * @param {ReturnType<typeof measure>[]} groups
 * @param {Scale} scale
 * @param {number} width
 * @param {number} lanes
 */
function flow(groups, scale, width, lanes) {
  const laneWidth = (width + GAP) / lanes;
  const boxes = [];
  let [lane, top, bottom] = [0, 0, 0];
  for (const group of groups) {
    const isSmall = (group.total / scale.perCell) * scale.pitch <= 3 * (laneWidth - GAP);
    const span = isSmall ? 1 : lanes;
    if (lane + span > lanes) [lane, top] = [0, bottom + GAP];
    const placed = box(group, scale, Math.round(lane * laneWidth), top, span * laneWidth - GAP);
    boxes.push(placed);
    lane += span;
    bottom = Math.max(bottom, top + placed.height);
  }
  return { boxes, bottom };
}

/**
 * @param {ReturnType<typeof measure>} measured
 * @param {Scale} scale
 * @param {number} x
 * @param {number} y
 * @param {number} width
 * @returns {Box}
 */
function box({ group, held, total, heldTotal }, scale, x, y, width) {
  /** @type {Block[]} */
  const blocks = [];
  let bottom = y + HEADING;
  /** @type {(runs: Run[], count: number, scale: Scale) => void} */
  const add = (runs, count, { pitch, perCell }) => {
    const [columns, cells] = [Math.max(1, Math.floor(width / pitch)), Math.ceil(count / perCell)];
    blocks.push({ x, y: bottom, pitch, perCell, columns, cells, runs });
    bottom += Math.ceil(cells / columns) * pitch;
  };
  const isFew = heldTotal > 0 && heldTotal * ENLARGED.pitch <= width / 2 && heldTotal * 16 < total;
  if (isFew && scale.pitch < 9) {
    add(held, heldTotal, ENLARGED);
    add(
      group.runs.filter((run) => !isHeld(run.kind)),
      total - heldTotal,
      scale,
    );
  } else {
    add(group.runs, total, scale);
  }
  return { group, x, y, width, height: bottom - y, blocks };
}

/**
 * The cells of each run, from `start` up to `end`. A run of less than a cell still gets one, unless
 * so many have had one that the picture would be more than a row out.
 * @param {Block} block
 */
export function spansOf({ runs, perCell, columns, cells }) {
  let [before, end] = [0, 0];
  return runs.map((run) => {
    const start = end;
    before += run.count;
    const exact = Math.ceil(before / perCell);
    const least = run.count > 0 && isHeld(run.kind) && start < exact + columns ? start + 1 : start;
    end = Math.min(Math.max(exact, least), cells);
    return { run, start, end };
  });
}

/**
 * The up to three rectangles that the cells from `start` up to `end` cover, as `[x, y, width, height]` in cells.
 * @param {number} start
 * @param {number} end
 * @param {number} columns
 */
export function rectangles(start, end, columns) {
  const [top, left] = [Math.floor(start / columns), start % columns];
  const [bottom, right] = [Math.floor(end / columns), end % columns];
  if (top === bottom) return [[left, top, right - left, 1]];
  return [
    [left, top, columns - left, 1],
    [0, top + 1, columns, bottom - top - 1],
    [0, bottom, right, 1],
  ];
}
