// Makes a form of each action. Nothing that the server sends ever changes one that has been typed in.

import { api, curlLine, messageOf, pathOf, shellWord } from "../lib/api.js";
import { byId, h } from "../lib/dom.js";
import { ACTIONS } from "./actions.js";
import { segmented } from "./widgets.js";

/** @import { Action, Field } from "./actions.js" */
/** @import { Feed } from "./feed.js" */

/** @typedef {{field: Field, input: HTMLInputElement | HTMLSelectElement}} Control */

const MAX_SUGGESTIONS = 50;

/** @param {Feed} feed */
export function showForms(feed) {
  const groups = Object.entries(ACTIONS).map(([group, actions]) =>
    h(
      "div",
      { "data-group": group },
      actions.map((action, index) =>
        h(
          "details",
          { name: group, "data-action": action.title, open: index === 0 },
          h("summary", {}, action.title),
          form(action),
        ),
      ),
    ),
  );
  const choices = Object.fromEntries(Object.keys(ACTIONS).map((group) => [group, group]));
  const tabs = segmented("Kind of action", choices, "Slots", (choice) => {
    for (const group of groups) group.hidden = group.dataset.group !== choice;
  });
  const names = h("datalist", { id: "names" });
  byId("actions").append(tabs.element, ...groups, names);
  // Filled on focus and not as the state changes, which would close the open list.
  byId("actions").addEventListener("focusin", ({ target }) => {
    const kind = target instanceof HTMLInputElement && target.dataset.names;
    if (kind)
      names.replaceChildren(
        ...[...new Set(namesIn(feed, kind))].slice(-MAX_SUGGESTIONS).map((value) => h("option", { value })),
      );
  });
}

/**
 * Puts names, by their kind, in the required fields that have not been typed in.
 * @param {Record<string, string>} names
 */
export function suggest(names) {
  for (const input of document.querySelectorAll("input")) {
    const name = names[input.dataset.names ?? ""];
    if (name === undefined || !input.required || "typed" in input.dataset) continue;
    input.value = name;
    input.form?.dispatchEvent(new Event("input"));
  }
}

/**
 * @param {Feed} feed
 * @param {string} kind
 */
function namesIn({ frame, datasets }, kind) {
  const slots = frame?.slots ?? [];
  /** @type {Record<string, () => string[] | undefined>} */
  const lists = {
    slot: () => slots.map((slot) => slot.id),
    owner: () => slots.flatMap((slot) => slot.owners.map((owner) => owner.name)),
    resource: () => slots.flatMap((slot) => slot.shared.map((resource) => resource.name)),
    pool: () => frame?.network.pools.map((pool) => pool.id),
    channel: () => frame?.network.exclusive.map((channel) => channel.owner),
    dataset: () => datasets.map((dataset) => dataset.id),
    column: () => datasets.flatMap((dataset) => dataset.columns),
  };
  return lists[kind]();
}

/** @param {Action} action */
function form(action) {
  const controls = action.fields.map((field) => ({ field, input: inputFor(field) }));
  const [submit, outcome, line] = [
    h("button", { class: "primary" }, action.title),
    h("div", { role: "status" }),
    h("pre", { hidden: true }),
  ];
  const toggle = h("button", { type: "button", class: "quiet small push", "aria-expanded": "false" }, "curl");
  const labels = controls.map(({ field, input }) =>
    h("label", { class: input.type === "file" ? "field wide" : "field" }, h("span", {}, field.label), input),
  );
  const element = h(
    "form",
    { class: "stack", "data-route": action.route },
    labels.length > 0 && h("div", { class: "fields" }, labels),
  );
  element.append(h("div", { class: "row" }, submit, toggle), line, outcome);

  const showLine = async () => {
    if (line.hidden) return;
    line.textContent = await requestOf(action, controls).then(({ method, path, body, raw }) => {
      return raw === undefined
        ? curlLine(method, path, body)
        : `printf %s ${shellWord(raw)} | ${curlLine(method, path)} --data-binary @-`;
    }, messageOf);
  };
  toggle.addEventListener("click", () => {
    line.hidden = !line.hidden;
    toggle.ariaExpanded = String(!line.hidden);
    showLine();
  });
  element.addEventListener("input", ({ target }) => {
    if (target instanceof HTMLInputElement) target.toggleAttribute("data-typed", target.value !== "");
    showLine();
  });
  element.addEventListener("submit", async (event) => {
    event.preventDefault();
    // Not `disabled`, which would take the focus from it.
    if (submit.ariaDisabled === "true") return;
    submit.ariaDisabled = "true";
    outcome.replaceChildren(h("p", { class: "notice" }, "Working…"));
    outcome.replaceChildren(
      await send(action, controls).catch((error) => h("p", { class: "notice bad" }, messageOf(error))),
    );
    submit.ariaDisabled = null;
  });
  return element;
}

/**
 * @param {Action} action
 * @param {Control[]} controls
 */
async function send(action, controls) {
  const { method, path, body, raw } = await requestOf(action, controls);
  const reply = await api(method, path, raw === undefined ? body : new Blob([raw]));
  const used = controls.filter(({ field }) => action.route.includes(`{${field.name}}`) && field.names);
  suggest({
    ...Object.fromEntries(used.map(({ field, input }) => [field.names, input.value])),
    ...action.made?.(reply),
  });
  const result = action.done(reply);
  return result instanceof Node ? result : h("p", { class: "notice ok" }, result);
}

/** @param {Field} field */
function inputFor({ name, type, value, hint, choices, names }) {
  if (choices)
    return h(
      "select",
      { name },
      choices.map((choice) => h("option", { value: choice }, choice || hint)),
    );
  const common = { name, required: hint === undefined };
  if (type === "upload" || type === "textFile") return h("input", { ...common, type: "file" });
  const kind =
    type === "number" ? { type, step: "any" } : { autocomplete: "off", spellcheck: "false", autocapitalize: "off" };
  return h("input", { ...common, ...kind, value, placeholder: hint, list: names && "names", "data-names": names });
}

/**
 * @param {Action} action
 * @param {Control[]} controls
 */
async function requestOf({ route, fixed }, controls) {
  const [method, template] = route.split(" ");
  let path = template;
  /** @type {Record<string, string | number | boolean>} */
  const values = { ...fixed };
  /** @type {{upload?: File, raw?: string}} */
  const whole = {};
  for (const { field, input } of controls) {
    const [{ name, type }, { value }] = [field, input];
    const file = input instanceof HTMLInputElement ? input.files?.[0] : undefined;
    if (type === "upload") whole.upload = file ?? new File([], "data.csv");
    else if (type === "raw") whole.raw = value;
    else if (file)
      Object.assign(values, { [name]: await file.text() }, field.nameField && { [field.nameField]: file.name });
    else if (template.includes(`{${name}}`)) path = path.replace(`{${name}}`, pathOf(value || name.toUpperCase()));
    else if (value !== "")
      values[name] = type === "number" ? Number(value) : type === "flag" ? value === "true" : value;
  }
  const hasValues = Object.keys(values).length > 0;
  if (method === "POST" && !whole.upload) return { method, path, body: hasValues ? values : undefined };
  const query = new URLSearchParams(Object.entries(values).map(([name, value]) => [name, String(value)]));
  return { method, path: hasValues ? `${path}?${query}` : path, body: whole.upload, raw: whole.raw };
}
