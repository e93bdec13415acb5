// What the two maps show of a frame.

import { bytes, count, counted } from "../lib/format.js";
import { conditionOf, usedBytes } from "./holders.js";

/** @import { CellKind } from "../lib/cells.js" */
/** @import { Group, Run } from "../lib/map-layout.js" */
/** @import { ManagedHolder, NetworkHolder } from "./holders.js" */
/** @import { Scene } from "./view.js" */

/** @typedef {Run & {holder?: ManagedHolder | NetworkHolder}} HeldRun */
/** @typedef {Group<HeldRun>} HeldGroup */

/**
 * @param {ManagedHolder | NetworkHolder} holder
 * @param {CellKind} kind
 * @param {number} count
 * @param {string} [label]
 * @returns {HeldRun}
 */
const runOf = (holder, kind, count, label) => ({ kind, count, label, holder, key: holder.key, colour: holder.colour });

/** @type {(count: number) => HeldRun} */
const others = (count) => ({ kind: "used", count, label: "smaller owners" });

/**
 * Each slot's budget, with an owner's pages in its own order. Bytes are drawn as the pages that they would fill.
 * @param {Scene} scene
 * @returns {HeldGroup[]}
 */
export function bySlot({ frame, holders }) {
  const pagesFor = (/** @type {number} */ size) => size / frame.segment_size;
  const groups = holders.slots.map(({ slot, holders }) => {
    /** @type {HeldRun[]} */
    const runs = [];
    let room = slot.total_bytes - holders.reduce((sum, holder) => sum + holder.pages * frame.segment_size, 0);
    for (const holder of holders) {
      const within = Math.min(holder.reserved_bytes, room);
      room -= within;
      if (holder.pages > 0) runs.push(runOf(holder, "used", holder.pages, holder.name));
      if (within > 0)
        runs.push(
          runOf(holder, holder.kind === "shared" ? "shared" : "reserved", Math.ceil(pagesFor(within)), holder.name),
        );
      if (within < holder.reserved_bytes)
        runs.push(runOf(holder, "overdraft", Math.ceil(pagesFor(holder.reserved_bytes - within))));
    }
    const leftOut = holders.reduce((rest, holder) => rest - holder.used_bytes, usedBytes(slot));
    if (leftOut > 0) runs.push(others(Math.ceil(pagesFor(leftOut))));
    if (slot.state === "leaked")
      return { label: slot.id, note: `freed, but ${bytes(usedBytes(slot))} leaked`, tone: "leak", runs };
    runs.push({ kind: "free", count: Math.floor(pagesFor(slot.available_bytes)) });
    const note = `${bytes(usedBytes(slot))} of ${bytes(slot.total_bytes)}`;
    return slot.state === "active"
      ? { label: slot.id, note, runs }
      : { label: slot.id, note: `${slot.state} · ${note}`, tone: "warn", runs };
  });
  const { unassigned_bytes } = frame.managed;
  return [...groups, ...unassigned("Unassigned", bytes(unassigned_bytes), Math.floor(pagesFor(unassigned_bytes)))];
}

/**
 * The mapping that all slots share, page by page.
 * @param {Scene} scene
 * @returns {HeldGroup[]}
 */
export function byAddress({ frame, holders }) {
  const owners = holders.managed.filter((holder) => holder.kind === "owner");
  const { runs, pages_per_step } = frame.page_map;
  /** @type {(run: [number, number]) => HeldRun} */
  const held = ([place, count]) => {
    if (place < 0) return place === -1 ? { kind: "free", count } : others(count);
    return runOf(owners[place], "used", count, owners[place].name);
  };
  const note = pages_per_step > 1 ? `by address, to the nearest ${count(pages_per_step)}` : "by address";
  return [{ label: "All pages", note, runs: runs.map(held) }];
}

/**
 * Each pool's quota. What it has not taken of that is still in the global pool.
 * @param {Scene} scene
 * @returns {HeldGroup[]}
 */
export function byPool({ frame, holders }) {
  let unclaimed = frame.network.available_segments;
  const groups = holders.network.map((pool) => {
    const untaken = pool.destroyed ? 0 : Math.max(pool.size - pool.used - pool.idle, 0);
    const overdrawn = Math.min(pool.overdrawn, pool.used);
    const isExclusive = pool.kind === "exclusive";
    const condition = conditionOf(pool);
    unclaimed -= untaken;
    /** @type {HeldRun[]} */
    const runs = [
      runOf(pool, isExclusive ? "exclusive" : "used", pool.used - overdrawn),
      runOf(pool, isExclusive ? "exclusiveIdle" : "idle", pool.idle),
      runOf(pool, "overdraft", overdrawn),
      { kind: "free", count: untaken, key: pool.key, holder: pool },
    ];
    const note = [condition.tone && condition.word, `${count(pool.used)} of ${count(pool.size)}`]
      .filter(Boolean)
      .join(" · ");
    return { label: pool.name, note, tone: condition.tone, runs };
  });
  if (frame.left_out.pools > 0) return groups;
  return [...groups, ...unassigned("In no quota", counted(unclaimed, "segment"), unclaimed)];
}

/** @type {(label: string, note: string, count: number) => HeldGroup[]} */
const unassigned = (label, note, count) =>
  count > 0 ? [{ label, note, fills: true, runs: [{ kind: "unassigned", count }] }] : [];
