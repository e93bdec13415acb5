// The event that was rewound to, and the holder that is selected.

import { api, messageOf, pathOf } from "../lib/api.js";
import { MARKS } from "../lib/chart.js";
import { byId, h, onClick, patch } from "../lib/dom.js";
import { bytes, clock, count, counted, percent } from "../lib/format.js";
import { conditionOf, nameIn } from "./holders.js";
import { suggest } from "./forms.js";
import { badge, hexDump, holderButton, meter } from "./widgets.js";

/** @import { Child } from "../lib/dom.js" */
/** @import { ManagedHolder, NetworkHolder } from "./holders.js" */
/** @import { JournalEvent, Shortage } from "./types.js" */
/** @import { Scene, View } from "./view.js" */

/** What Flink writes for "no limit". */
const UNLIMITED = 2 ** 31 - 1;

/** @param {View} view */
export function showDetails(view) {
  const [viewer, pageNumber, pageBytes] = [
    byId("page-viewer"),
    byId("page-number", HTMLInputElement),
    byId("page-bytes"),
  ];
  const servesPageBytes = "pageBytes" in byId("live").dataset;
  /** @type {ManagedHolder | NetworkHolder | undefined} */
  let holder;
  /** @type {string | undefined} */
  let suggested;
  /** @type {JournalEvent | undefined} */
  let explained;

  onClick(byId("details"), "close", (what) => (what === "moment" ? view.resume() : view.select(undefined)));
  addEventListener("inspect", (event) => {
    pageNumber.value = String(/** @type {CustomEvent<number | null>} */ (event).detail ?? 0);
    pageBytes.replaceChildren();
  });
  viewer.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (holder?.kind !== "owner") return;
    const { slot, name } = holder;
    const read = async () => api("GET", pathOf("slots", slot.id, "owners", name, "pages", pageNumber.value));
    pageBytes.replaceChildren(await read().then(hexDump, (error) => h("p", { class: "notice bad" }, messageOf(error))));
  });

  view.onChange(
    (scene) => [scene, view.selected, view.pause],
    (scene) => {
      const [{ selected }, event] = [view, view.pause?.event];
      const isSelected = (/** @type {{key: string}} */ { key }) => key === selected;
      holder = scene.holders.managed.find(isSelected) ?? scene.holders.network.find(isSelected);
      patch(byId("moment"), event ? moment(event, scene) : []);
      if (event && event !== explained) byId("moment").scrollIntoView({ block: "nearest" });
      explained = event;
      patch(byId("holder"), selected === undefined ? [] : holder ? about(holder) : absent(selected, scene));
      byId("primer").hidden = Boolean(event) || selected !== undefined;
      // Pages are read as they are now, which says nothing of the past.
      viewer.hidden = !(servesPageBytes && holder?.kind === "owner" && holder.pages > 0 && !view.pause);
      if (holder && holder.key !== suggested) suggest(namesOf(holder));
      suggested = holder?.key;
    },
  );
}

/**
 * @param {ManagedHolder | NetworkHolder} holder
 * @returns {Record<string, string>}
 */
function namesOf(holder) {
  if ("slot" in holder) return { slot: holder.slot.id, [holder.kind === "owner" ? "owner" : "resource"]: holder.name };
  return { [holder.kind === "pool" ? "pool" : "channel"]: holder.name };
}

/** @type {(what: string, ...title: Child[]) => HTMLElement} */
const heading = (what, ...title) =>
  h(
    "div",
    { class: "heading" },
    title,
    h("button", { type: "button", class: "quiet small push", "data-close": what }, "Close"),
  );

/** @param {[string, Child][]} pairs */
const facts = (pairs) =>
  h(
    "dl",
    { class: "facts" },
    pairs.flatMap(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]),
  );

/**
 * @param {JournalEvent} event
 * @param {Scene} scene
 */
function moment(event, scene) {
  const shortage = event.refusal?.shortage;
  const isInexact = (event.kind === "refusal" || event.kind === "leak") && scene.frame.event_id !== event.id;
  return [
    heading("moment", badge(event.kind, MARKS[event.kind]?.tone), h("h3", {}, clock(event.time_ms))),
    ...(shortage ? explain(shortage, scene) : []),
    event.fix && h("p", { class: "notice ok" }, event.fix.text),
    h("p", { class: shortage && "muted" }, event.message),
    event.refusal && h("code", { class: "muted" }, event.refusal.code),
    isInexact && h("p", { class: "notice" }, `The maps show the nearest sample, of ${clock(scene.frame.time_ms)}.`),
  ];
}

/**
 * @param {Shortage} shortage
 * @param {Scene} scene
 */
function explain({ asker, unit, requested, free, shortfall, budget, budget_id, top_holders }, { frame, holders }) {
  const amount = (/** @type {number} */ value) => (unit === "bytes" ? bytes(value) : counted(value, unit.slice(0, -1)));
  const inSlot = holders.managed.filter((holder) => budget === "slot" && holder.slot.id === budget_id);
  const candidates = unit === "segments" ? holders.network : inSlot;
  const lines = top_holders.map(({ name, bytes: size }) => {
    const holder = candidates.find((holder) => holder.name === name);
    const figure = unit === "bytes" ? bytes(size) : amount(Math.ceil(size / frame.segment_size));
    const title = holder ? holderButton(holder) : h("span", { class: "clip" }, name);
    return h(
      "li",
      {},
      h("div", { class: "entry" }, title, h("b", {}, figure)),
      meter(size, top_holders[0].bytes, holder?.colour),
    );
  });
  return [
    h("p", { class: "verdict" }, h("b", {}, asker), " was ", h("b", { class: "bad" }, amount(shortfall)), " short"),
    h(
      "div",
      { class: "shortfall" },
      meter(free, requested, "var(--ok)"),
      h("span", {}, `${amount(free)} free`),
      h("span", {}, `${amount(requested)} asked for`),
    ),
    lines.length > 0 && h("h3", {}, budget === "slot" ? `Largest holders in ${budget_id}` : "Largest holders"),
    h("ul", { class: "holders" }, lines),
  ];
}

/** @param {ManagedHolder | NetworkHolder} holder */
function about(holder) {
  const title = heading("holder", h("i", { class: "swatch", "--colour": holder.colour }), h("h3", {}, holder.name));
  return [title, facts("slot" in holder ? ofManaged(holder) : ofNetwork(holder))];
}

/**
 * @param {string} key
 * @param {Scene} scene
 */
function absent(key, { frame }) {
  const isWhole = Object.values(frame.left_out).every((entries) => entries === 0);
  const text = isWhole ? "It holds nothing at this moment." : "It is not among the largest holders at this moment.";
  return [heading("holder", h("h3", {}, nameIn(key))), h("p", { class: "muted" }, text)];
}

/**
 * @param {ManagedHolder} holder
 * @returns {[string, Child][]}
 */
function ofManaged({ slot, leases, ...owner }) {
  /** @type {[string, Child][]} */
  const common = [
    ["Slot", `${slot.id} (${slot.state})`],
    ["Holds", `${bytes(owner.used_bytes)}, ${percent(owner.used_bytes / Math.max(slot.total_bytes, 1))} of the slot`],
  ];
  if (leases !== undefined) return [...common, ["Leases", count(leases)]];
  return [
    ...common,
    ["Pages", count(owner.pages)],
    ["Reserved", bytes(owner.reserved_bytes)],
    ["Peak", bytes(owner.peak_bytes)],
    ["Spilled", bytes(owner.spilled_bytes)],
  ];
}

/**
 * @param {NetworkHolder} pool
 * @returns {[string, Child][]}
 */
function ofNetwork(pool) {
  /** @type {[string, Child][]} */
  const common = [
    ["State", conditionOf(pool).word],
    ["In use", count(pool.used)],
    ["Idle", count(pool.idle)],
    ["Booked", count(pool.required)],
  ];
  if (pool.kind === "exclusive") return common;
  return [
    ...common,
    ["Quota", `${count(pool.size)}, of at most ${pool.max >= UNLIMITED ? "all" : count(pool.max)}`],
    ["Beyond its quota", count(pool.overdrawn)],
    ["Waiters", count(pool.waiters)],
    ["Buffers granted", count(pool.granted_total)],
    ["Found dry", counted(pool.dry_total, "time")],
  ];
}
