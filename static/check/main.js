// The check page's form: from fields and dropped files to a request, and back.

import { api, messageOf } from "../lib/api.js";
import { byId } from "../lib/dom.js";
import { example } from "./example.js";
import { reportCards } from "./report.js";

/**
 * @typedef {object} CheckRequest
 * @property {string | null} [config]
 * @property {string | null} [config_name]
 * @property {Record<string, string>} [overrides]
 * @property {string | null} [flink_version]
 * @property {unknown} [plan]
 * @property {number | null} [task_managers]
 * @property {number | null} [parallelism]
 */

/** Where another page leaves a request for this one. */
const HANDOVER_KEY = "segmentry.check";
const BYTE_ORDER_MARK = "\ufeff";

const form = byId("form", HTMLFormElement);
const config = byId("config", HTMLTextAreaElement);
const configName = byId("config-name", HTMLSelectElement);
const plan = byId("plan", HTMLTextAreaElement);
const overrides = byId("overrides", HTMLTextAreaElement);
const version = byId("flink-version", HTMLSelectElement);
const taskManagers = byId("task-managers", HTMLInputElement);
const parallelism = byId("parallelism", HTMLInputElement);
let runs = 0;

/** @returns {Record<string, string>} */
function readOverrides() {
  const pairs = overrides.value.split("\n").flatMap((line, index) => {
    if (!line.trim()) return [];
    const match = /^\s*(?:-D\s*)?([^=:\s]+)\s*[=:](.*)$/.exec(line);
    if (!match) throw new Error(`Line ${index + 1} of the overrides is not key=value.`);
    return [[match[1], match[2]?.trim()]];
  });
  return Object.fromEntries(pairs);
}

/** @param {Record<string, string>} lines */
function writeOverrides(lines) {
  overrides.value = Object.entries(lines).map((pair) => pair.join("=")).join("\n");
}

/** @returns {CheckRequest} */
const read = () => ({
  config: config.value.trim() ? config.value : null,
  config_name: configName.value,
  overrides: readOverrides(),
  flink_version: version.value || null,
  plan: plan.value.trim() || null,
  task_managers: taskManagers.value ? taskManagers.valueAsNumber : null,
  parallelism: parallelism.value ? parallelism.valueAsNumber : null,
});

/** @param {string} fileName */
function chooseFormat(fileName) {
  const properties = /flink.properties/i.test(fileName) ? "FLINK_PROPERTIES" : "";
  configName.value = fileName === "flink-conf.yaml" ? fileName : properties;
}

/** @param {CheckRequest} request */
function fill(request) {
  config.value = request.config ?? "";
  chooseFormat(request.config_name ?? "");
  writeOverrides(request.overrides ?? {});
  version.value = request.flink_version?.match(/^(1\.20|2)/)?.[0] ?? "";
  plan.value = typeof request.plan === "string" ? request.plan : request.plan ? JSON.stringify(request.plan) : "";
  taskManagers.value = String(request.task_managers ?? "");
  parallelism.value = String(request.parallelism ?? "");
}

/**
 * @param {string} text
 * @param {string} tone
 * @param {HTMLElement[]} cards
 */
function show(text, tone, cards) {
  Object.assign(byId("verdict"), { textContent: text, className: `notice ${tone}` });
  byId("report").replaceChildren(...cards);
}

/** @param {Record<string, string>} lines */
function tryFix(lines) {
  writeOverrides({ ...readOverrides(), ...lines });
  run();
}

async function run() {
  const mine = ++runs;
  try {
    const report = /** @type {import("./report.js").Report} */ (await api("POST", "check", read()));
    const other = report.other_version ? ` Flink 1.20 differs. ${report.other_version.verdict}` : "";
    if (mine === runs) show(report.verdict + other, report.ok ? "ok" : "bad", reportCards(report, tryFix));
  } catch (error) {
    if (mine === runs) show(messageOf(error), "warn", []);
  }
}

/**
 * @param {File} file
 * @param {HTMLTextAreaElement} field
 */
async function open(file, field) {
  const text = await file.text();
  // `text` drops a byte order mark, which costs a flink-conf.yaml its first key.
  const marked = (await file.slice(0, 3).text()) === "" && file.size > 0;
  field.value = (marked ? BYTE_ORDER_MARK : "") + text;
  if (field === config) chooseFormat(file.name);
}

for (const field of [config, plan]) {
  const picker = byId(`${field.id}-file`, HTMLInputElement);
  byId(`${field.id}-open`).addEventListener("click", () => picker.click());
  picker.addEventListener("change", async () => {
    for (const file of picker.files ?? []) await open(file, field);
    picker.value = "";
    run();
  });
}
addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", async (event) => {
  const files = [...(event.dataTransfer?.files ?? [])];
  if (files.length === 0) return;
  event.preventDefault();
  const target = files.length === 1 ? [config, plan].find((field) => field === event.target) : undefined;
  for (const file of files) await open(file, target ?? (/\.json$/i.test(file.name) ? plan : config));
  run();
});
form.addEventListener("submit", (event) => {
  event.preventDefault();
  run();
});
for (const field of [configName, version, taskManagers, parallelism]) field.addEventListener("change", run);
byId("example").addEventListener("click", () => {
  fill(example);
  run();
});

const handedOver = sessionStorage.getItem(HANDOVER_KEY);
sessionStorage.removeItem(HANDOVER_KEY);
if (handedOver) fill(JSON.parse(handedOver));
run();
