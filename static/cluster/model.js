// The replies of /api/v1/cluster, and what the views of this page share.

import { colourOf } from "../lib/colours.js";
import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";

/** @import { Child } from "../lib/dom.js" */

/**
 * @typedef {Record<`${"network" | "input" | "output" | "exclusive" | "required"}_segments` | `${"input" | "output"}_capacity`, number>} Segments
 * @typedef {{back_pressure: number | null, busy: number | null}} Load
 * @typedef {{job_id: string, vertex_id: string, name: string}} VertexName
 * @typedef {{name: string, managed_bytes: number | null, spilled_bytes: number | null, spill_files: number | null}} Operator
 * @typedef {VertexName & Segments & Load & {subtask: number, state: string, measured: boolean, operators?: Operator[]}} Task
 * @typedef {Segments & Load & {id: string, name: string, state: string, parallelism: number, inputs: number[]}} Vertex
 */

/**
 * @typedef {object} Network
 * @property {number} segment_size
 * @property {number} total_segments
 * @property {number | null} used_segments
 * @property {number} required_segments
 * @property {number} headroom_segments
 * @property {number} wanted_segments
 * @property {number} attributed_segments
 * @property {number | null} unattributed_segments
 * @property {string[]} doubts
 */

/**
 * @typedef {object} TaskManager
 * @property {string} id
 * @property {number} slots
 * @property {number} free_slots
 * @property {Record<string, number>} memory
 * @property {number | null} measured_ms
 * @property {Network} network
 * @property {{total_bytes: number, used_bytes: number | null, reserved_by: string | null}} managed
 * @property {Task[]} tasks
 */

/**
 * @typedef {object} Shortfall
 * @property {"placement" | "worst_case" | "full_pools" | "message"} basis
 * @property {number} time_ms
 * @property {string | null} task_manager
 * @property {"insufficient" | "timeout"} cause
 * @property {number} [asked_segments]
 * @property {number} [available_segments]
 * @property {number} total_segments
 * @property {number} required_segments
 * @property {number} other_jobs_segments
 * @property {number} short_segments
 * @property {number} fix_segments
 * @property {Record<string, string> | null} fix
 */

/**
 * @typedef {object} JobFacts
 * @property {number} started_ms
 * @property {string} id
 * @property {string} name
 * @property {string} state
 * @property {boolean} ended
 * @property {boolean} batch
 * @property {number} pending_operators
 * @property {Vertex[]} vertices
 * @property {Shortfall | null} shortfall
 */

/** @typedef {JobFacts & Segments} Job */

/**
 * @typedef {object} Cluster
 * @property {string} url
 * @property {"connecting" | "ok" | "partial" | "down"} status
 * @property {{detail: string} | null} error
 * @property {{what: string, detail: string, count: number}[]} gaps
 * @property {number} round
 * @property {number | null} updated_ms
 * @property {number | null} age_ms
 * @property {string | null} flink_version
 * @property {TaskManager[]} task_managers
 * @property {Job[]} jobs
 */

/**
 * @typedef {object} History
 * @property {{time_ms: number, used_segments: number | null, required_segments: number | null, other_segments: number, managed_used_bytes: number | null}[]} points
 * @property {(VertexName & {network_segments: number[]})[]} holders
 */

/** Where Flink calls back pressure high. */
export const HIGH = 0.5;

/**
 * What the subtasks of a vertex are selected and coloured by.
 * @param {{job_id: string, vertex_id: string}} of
 */
export const vertexKey = ({ job_id, vertex_id }) => `${job_id}/${vertex_id}`;

/** @param {{job_id: string, vertex_id: string}} of */
export const vertexColour = (of) => colourOf(vertexKey(of));

/**
 * A figure that is worked out from a ratio.
 * @param {number} value
 */
export const about = (value) => (value === 0 ? "0" : `≈ ${count(value)}`);

/**
 * @template T
 * @param {T[]} items
 * @param {(item: T) => number | null} value
 */
export const sum = (items, value) => items.reduce((total, item) => total + (value(item) ?? 0), 0);

/**
 * The tone of a TaskManager's headroom.
 * @param {Network} network
 */
export function tightness({ headroom_segments, total_segments }) {
  const share = headroom_segments / total_segments;
  return share < 0.1 ? "bad" : share < 0.25 ? "warn" : "";
}

/**
 * One of the headline figures in a `dl.stats`.
 * @param {string} name
 * @param {Child} figure
 * @param {Child} [note]
 * @param {string} [tone]
 */
export const stat = (name, figure, note, tone) =>
  h("div", {}, h("dt", {}, name), h("dd", { class: tone && `toned ${tone}` }, figure, " ", h("small", {}, note)));

/**
 * @param {number} part
 * @param {number} whole
 * @param {string} [colour]
 */
export const meter = (part, whole, colour) =>
  h("i", { class: "meter", "--fill": whole > 0 ? Math.min(part / whole, 1).toFixed(3) : 0, "--colour": colour });

/**
 * The button that hands a job to the check page.
 * @param {Job} job
 */
export const checkButton = ({ id, vertices }) =>
  vertices.length > 0 &&
  h("button", { type: "button", class: "small", "data-check": id, title: "Try another parallelism or size" }, "Open in Check");
