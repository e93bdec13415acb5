// The Cluster page: follows the server's rounds, and keeps what is selected.

import { api, messageOf } from "../lib/api.js";
import { byId, h, onClick, patch } from "../lib/dom.js";
import { drawGraph } from "./graph.js";
import { vertexKey } from "./model.js";
import { drawShortfalls, drawStatus, drawSummary } from "./summary.js";
import { jobTable, taskManagerTable, TaskTable } from "./tables.js";
import { TaskManagerPanel } from "./task-manager.js";

/** @import { Cluster, History } from "./model.js" */

const RETRY_MS = 2000;

/** The keys `task_manager`, `job` and `vertex`. They are kept in the address, so that a view can be shared. */
const selection = new URLSearchParams(location.hash.slice(1));
const filter = byId("task-filter", HTMLInputElement);
const onlyHere = byId("only-here", HTMLInputElement);
const taskManagers = taskManagerTable(byId("task-managers"));
const jobs = jobTable(byId("jobs"));
const tasks = new TaskTable(byId("tasks"));
const panel = new TaskManagerPanel((key) => selectVertex(key));

/** @type {Cluster | undefined} */
let cluster;
let receivedAt = 0;
/** @type {string | undefined} Why Segmentry itself does not answer. */
let lost;
/** @type {{key: string, id: string, history?: History}} */
let past = { key: "", id: "" };

/** @param {Record<string, string | undefined>} changes */
function select(changes) {
  for (const [name, value] of Object.entries(changes)) {
    if (value === undefined) selection.delete(name);
    else selection.set(name, value);
  }
  history.replaceState(null, "", `${location.pathname}#${selection}`);
  draw();
}

/** @param {string | undefined} key The same again clears it. */
function selectVertex(key) {
  if (key === undefined || key === selection.get("vertex")) select({ vertex: undefined });
  else select({ vertex: key, job: key.split("/")[0] });
}

function draw() {
  tick();
  if (!cluster) return;
  drawSummary(cluster);
  drawShortfalls(cluster);
  byId("seen").hidden = cluster.updated_ms === null;

  // Until one is picked, show the TaskManager that is closest to refusing.
  const hosts = cluster.task_managers;
  const tightest = hosts.toSorted((a, b) => a.network.headroom_segments - b.network.headroom_segments).at(0);
  const host = hosts.find(({ id }) => id === selection.get("task_manager")) ?? tightest;
  const job = cluster.jobs.find(({ id }) => id === selection.get("job")) ?? cluster.jobs.at(0);
  const vertex = job?.vertices.find(({ id }) => vertexKey({ job_id: job.id, vertex_id: id }) === selection.get("vertex"));
  const key = (vertex && selection.get("vertex")) ?? undefined;

  const updated = cluster.updated_ms ?? 0;
  taskManagers.draw(hosts.map((it) => ({ ...it, lag_ms: updated - (it.measured_ms ?? NaN) })), { selected: host?.id });
  byId("task-manager").hidden = !host;
  if (host) {
    panel.draw(host, past.id === host.id ? past.history : undefined, key);
    void loadHistory(host.id, cluster.round);
  }
  jobs.draw(cluster.jobs, { selected: job?.id });
  drawGraph(job, key);
  tasks.draw(host && onlyHere.checked ? [host] : hosts, cluster.jobs, key, filter.value);
  const clear = h("button", { type: "button", class: "small name", "data-vertex": key }, h("span", { class: "clip" }, vertex?.name), "✕");
  patch(byId("task-scope"), vertex && clear);
}

function tick() {
  drawStatus(cluster, performance.now() - receivedAt, lost);
}

/**
 * @param {string} id
 * @param {number} round
 */
async function loadHistory(id, round) {
  const key = `${round}/${id}`;
  if (past.key === key) return;
  past.key = key;
  // A TaskManager that has just left has none, and the next round drops it.
  const history = await api("GET", `cluster/task-managers/${encodeURIComponent(id)}/history`).catch(() => undefined);
  if (past.key !== key || !history) return;
  past = { key, id, history };
  draw();
}

/** @param {string} id */
async function openInCheck(id) {
  try {
    const request = await api("GET", `cluster/jobs/${encodeURIComponent(id)}/check-request`);
    sessionStorage.setItem("segmentry.check", JSON.stringify(request));
    location.assign(new URL("check", document.baseURI));
  } catch (error) {
    byId("check-error").textContent = `The job cannot be handed to the check page. ${messageOf(error)}`;
    byId("check-error").scrollIntoView({ block: "center" });
  }
}

async function follow() {
  for (;;) {
    // A hidden tab gets no frames, and so asks for nothing.
    await new Promise(requestAnimationFrame);
    try {
      cluster = await api("GET", cluster && !lost ? `cluster?after=${cluster.round}` : "cluster");
      [receivedAt, lost] = [performance.now(), undefined];
    } catch (error) {
      lost = messageOf(error);
    }
    try {
      draw();
    } catch (error) {
      // One round that cannot be drawn must not be the last.
      reportError(error);
    }
    if (lost) await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
}

onClick(byId("task-managers"), "key", (id) => select({ task_manager: id }));
onClick(byId("jobs"), "key", (id) => select({ job: id, vertex: undefined }));
onClick(byId("tasks"), "key", (key) => {
  const [task_manager, job, vertex_id] = JSON.parse(key);
  select({ task_manager, job, vertex: vertexKey({ job_id: job, vertex_id }) });
});
onClick(document.body, "vertex", selectVertex);
onClick(document.body, "check", openInCheck);
for (const input of [filter, onlyHere]) input.addEventListener("input", draw);
addEventListener("keydown", ({ key }) => key === "Escape" && selectVertex(undefined));
setInterval(tick, 1000);
void follow();
