// Building elements. Strings always become text nodes, so no name can be markup.

/** @typedef {Node | string | number | null | undefined | false} Child */

/**
 * Makes an element. In `attributes`, `onclick` and the like are listeners, `--name` is a CSS variable,
 * `true` is an empty attribute, and `false`, `null` and `undefined` are left out.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | number | boolean | null | undefined | EventListener>} [attributes]
 * @param {...(Child | Child[])} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (isAbsent(value)) continue;
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (name.startsWith("--")) element.style.setProperty(name, String(value));
    else element.setAttribute(name, value === true ? "" : String(value));
  }
  for (const child of children.flat()) {
    if (!isAbsent(child)) element.append(child instanceof Node ? child : String(child));
  }
  return element;
}

/** @param {unknown} value */
const isAbsent = (value) => value === false || value === null || value === undefined;

/**
 * The element with this id, which the template must have.
 * @template {Element} [T=HTMLElement]
 * @param {string} id
 * @param {new () => T} [type]
 * @returns {T}
 */
export function byId(id, type) {
  const element = document.getElementById(id);
  if (!(element instanceof (type ?? HTMLElement))) throw new Error(`The page has no #${id}.`);
  return /** @type {T} */ (/** @type {Element} */ (element));
}

/**
 * Makes `parent` hold `children`, changing only what differs, so that focus and selected text survive.
 * Children with a `data-key` are matched by it, and the rest by position. An element that is kept keeps its
 * old listeners, so listen on `parent` and read data attributes.
 * @param {Element} parent
 * @param {...(Child | Child[])} children
 */
export function patch(parent, ...children) {
  patchChildren(parent, h("div", {}, ...children));
}

/** @param {Node} node */
const keyOf = (node) => (node instanceof HTMLElement ? node.dataset.key : undefined);

/**
 * @param {Element} parent
 * @param {Element} model
 */
function patchChildren(parent, model) {
  const old = [...parent.childNodes];
  const byKey = new Map(old.map((node, place) => [keyOf(node) ?? place, node]));
  const wanted = [...model.childNodes].map((node, place) => {
    const kept = byKey.get(keyOf(node) ?? place);
    return kept?.nodeName === node.nodeName ? patchNode(kept, node) : node;
  });
  const stays = new Set(wanted);
  for (const node of old) if (!stays.has(node)) node.remove();
  if (wanted.every((node, place) => node === parent.childNodes[place])) return;

  // Moving a node blurs it and drops a selection in it, so the others move around that one.
  const anchors = [document.activeElement, getSelection()?.anchorNode ?? null];
  const pinned = wanted.find((node) => anchors.some((anchor) => node.contains(anchor)));
  /** @type {ChildNode | null} */
  let next = null;
  for (const node of wanted.reverse()) {
    if (node !== pinned && (node.parentNode !== parent || node.nextSibling !== next)) parent.insertBefore(node, next);
    next = node;
  }
}

/**
 * @param {ChildNode} node
 * @param {ChildNode} model
 */
function patchNode(node, model) {
  if (node.isEqualNode(model)) return node;
  if (!(node instanceof HTMLElement && model instanceof HTMLElement)) {
    node.nodeValue = model.nodeValue;
    return node;
  }
  for (const name of node.getAttributeNames()) if (!model.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of model.attributes) {
    if (node.getAttribute(name) === value) continue;
    // The Content-Security-Policy allows styles only through the object model.
    if (name === "style") node.style.cssText = value;
    else node.setAttribute(name, value);
  }
  patchChildren(node, model);
  return node;
}

/**
 * Calls `act` with the value of `data-NAME` when an element in `parent` that has it is clicked.
 * @param {HTMLElement} parent
 * @param {string} name
 * @param {(value: string, element: Element) => void} act
 */
export function onClick(parent, name, act) {
  parent.addEventListener("click", ({ target }) => {
    const element = target instanceof Element ? target.closest(`[data-${name}]`) : null;
    if (element) act(element.getAttribute(`data-${name}`) ?? "", element);
  });
}
