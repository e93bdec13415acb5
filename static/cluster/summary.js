// The top of the page: the state of the connection, headline figures, and jobs that were refused.

import { byId, h, patch } from "../lib/dom.js";
import { bytes, clock, count, counted, duration } from "../lib/format.js";
import { checkButton, HIGH, stat, sum, tightness } from "./model.js";

/** @import { Cluster, Job, Shortfall } from "./model.js" */

const STATUSES = {
  connecting: ["Connecting", ""],
  ok: ["Connected", "ok"],
  partial: ["Partly read", "warn"],
  down: ["JobManager down", "bad"],
  lost: ["Disconnected", "bad"],
};

/** How many refused jobs are explained at the top. */
const MAX_SHORTFALLS = 3;

/**
 * @param {Cluster | undefined} cluster
 * @param {number} heldMs How long ago it came.
 * @param {string | undefined} lost Why Segmentry itself does not answer.
 */
export function drawStatus(cluster, heldMs, lost) {
  const status = lost ? "lost" : (cluster?.status ?? "connecting");
  const [label, tone] = STATUSES[status];
  const age = typeof cluster?.age_ms === "number" && ` · ${seconds(cluster.age_ms + heldMs)} ago`;
  byId("status").className = `badge ${tone}`;
  patch(byId("status"), label, age);
  document.body.classList.toggle("stale", tone === "bad");

  /** @type {(tone: string, title: string, detail: string) => HTMLElement} */
  const notice = (tone, title, detail) => h("p", { class: `notice ${tone}` }, h("b", {}, title), " ", detail);
  const shown = age ? " What you see is the last that was read." : "";
  patch(
    byId("troubles"),
    lost && notice("bad", "Segmentry does not answer.", `${lost}${shown}`),
    status === "connecting" && h("p", { class: "muted" }, "Asking the JobManager…"),
    cluster?.error && notice("bad", "The JobManager cannot be read:", `${sentence(cluster.error.detail)} Segmentry keeps trying.${shown}`),
    cluster?.gaps.map(({ what, detail, count }) =>
      notice("warn", `Could not read ${what}${count > 1 ? ` (${count} times)` : ""}:`, sentence(detail)),
    ),
  );
}

/** @param {number} ms */
export const seconds = (ms) => (ms < 59_500 ? `${Math.round(ms / 1000)} s` : duration(ms));

/** @param {string} text */
const sentence = (text) => (/[.?]$/.test(text) ? text : `${text}.`);

/** @param {Cluster} cluster */
export function drawSummary({ url, flink_version, updated_ms, task_managers: hosts, jobs }) {
  patch(byId("release"), `Flink ${flink_version ?? ""}`);
  patch(byId("url"), url);
  if (updated_ms === null) return patch(byId("summary"));

  const tasks = hosts.flatMap((host) => host.tasks);
  const pressed = tasks.filter((task) => (task.back_pressure ?? 0) > HIGH).length;
  const tightest = hosts.map((host) => host.network).sort((a, b) => a.headroom_segments - b.headroom_segments).at(0);
  const isMeasured = hosts.some((host) => host.measured_ms !== null);
  const used = sum(hosts, ({ network }) => (network.used_segments ?? 0) * network.segment_size);
  const total = sum(hosts, ({ network }) => network.total_segments * network.segment_size);
  patch(
    byId("summary"),
    stat("TaskManagers", count(hosts.length), `with ${count(sum(hosts, (it) => it.free_slots))} of ${counted(sum(hosts, (it) => it.slots), "slot")} free`),
    stat("Tasks", count(tasks.length), `in ${counted(jobs.filter((job) => !job.ended).length, "job")}`),
    stat("Back-pressured", count(pressed), pressed === 1 ? "task" : "tasks", pressed > 0 ? "warn" : ""),
    stat("Network in use", isMeasured ? bytes(used) : "–", `of ${bytes(total)}`),
    tightest && stat("Least headroom", count(tightest.headroom_segments), "segments", tightness(tightest)),
  );
}

/** @param {Cluster} cluster */
export function drawShortfalls({ jobs }) {
  // A job that has since been started again under the same name says the newer thing.
  const isReplaced = (/** @type {Job} */ job) => jobs.some(({ name, started_ms }) => name === job.name && started_ms > job.started_ms);
  const latest = jobs.filter((job) => job.shortfall && !isReplaced(job));
  patch(byId("shortfalls"), latest.slice(0, MAX_SHORTFALLS).map((job) => job.shortfall && shortfallCard(job, job.shortfall)));
}

/**
 * @param {Job} job
 * @param {Shortfall} shortfall
 */
function shortfallCard(job, shortfall) {
  const { cause, basis, asked_segments, available_segments, total_segments, required_segments, other_jobs_segments, fix } = shortfall;
  const host = shortfall.task_manager ?? "the TaskManager";
  const others = other_jobs_segments > 0 ? `, ${count(other_jobs_segments)} of them for other jobs,` : "";
  const sums = `${count(required_segments)} segments${others} and has ${count(total_segments)}.`;
  const told = {
    insufficient: `Flink's "required ${asked_segments}, but only ${available_segments} available" tells only of the last request.`,
    timeout: "A task timed out waiting for buffers that other tasks did not give back, as under back pressure.",
  }[cause];
  const reason = {
    placement: `With the tasks that it was given, ${host} needs ${sums}`,
    worst_case: `In the worst placement, a TaskManager needs ${sums}`,
    full_pools: `The job's minimum fits, but for every pool to be full ${host} needs up to ${sums}`,
    message: `The job's plan does not account for that on ${host}. The rest may have gone to jobs that have since ended, or to restoring a checkpoint.`,
  }[basis];
  const lines = Object.entries(fix ?? {}).map(([key, value]) => `${key}: ${value}`);
  const enough = `enough for ${cause === "timeout" ? "full pools in " : ""}any placement`;
  const room = `${count(shortfall.fix_segments)} segments, ${basis === "message" ? "which may still be too few" : enough}`;
  return h(
    "section",
    { class: "card shortfall", "data-key": job.id },
    h(
      "header",
      {},
      h("h2", {}, `${job.name} is ${shortBy(shortfall)} short`),
      h("span", { class: "badge bad" }, job.state),
      h("span", { class: "muted" }, `refused at ${clock(shortfall.time_ms)}`),
      h("span", { class: "push" }, checkButton(job)),
    ),
    h("p", {}, `${told} ${reason}`),
    h("p", {}, fix ? `With this, each TaskManager has at least ${room}:` : `Each TaskManager needs ${room}. Open the job in Check to find room for them.`),
    fix && h("pre", {}, lines.join("\n")),
  );
}

/** @param {Shortfall} shortfall */
export function shortBy({ basis, short_segments }) {
  return `${{ placement: "", worst_case: "up to ", full_pools: "up to ", message: "at least " }[basis]}${counted(short_segments, "segment")}`;
}
