// Builds elements, and patches the document to match them. A string is only ever text.

import { escaped, visible } from "./text.js";

const present = (children) => [children].flat(Infinity).filter((child) => child || child === 0);

function fill(element, properties, children, text) {
  const { key, value, ...attributes } = properties;
  element.key = key;
  element.handlers = {};
  for (const [name, setting] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = element.handlers[name] = setting;
    else if (setting === true) element.setAttribute(name, "");
    else if (setting || setting === 0) element.setAttribute(name, escaped(String(setting)));
  }
  for (const child of present(children)) element.append(...(child instanceof Node ? [child] : text(String(child))));
  if (value !== undefined) element.value = element.given = value;
  return element;
}

/** An HTML element. `key` identifies it among its siblings from one refresh to the next. */
export const h = (tag, properties = {}, ...children) => fill(document.createElement(tag), properties, children, visible);

export const svg = (tag, properties = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), properties, children, (text) => [escaped(text)]);

/** Gives `parent` these children, keeping the nodes it has, and so their focus, selection, scroll and typed text. */
export function morph(parent, children) {
  const spare = new Map();
  const identity = (node) => `${node.nodeName} ${node.key ?? ""}`;
  for (const node of parent.childNodes) {
    if (!spare.has(identity(node))) spare.set(identity(node), []);
    spare.get(identity(node)).push(node);
  }
  const wanted = present(children).map((fresh) => {
    const old = spare.get(identity(fresh))?.shift();
    return old ? patch(old, fresh) : fresh;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  let next = parent.firstChild;
  for (const node of wanted) {
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function patch(old, fresh) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== fresh.data && !isSelected(old)) old.data = fresh.data;
    return old;
  }
  for (const { name } of [...old.attributes]) {
    if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (name !== "open" && old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  for (const name of Object.keys({ ...old.handlers, ...fresh.handlers })) old[name] = fresh.handlers[name] ?? null;
  old.handlers = fresh.handlers;
  morph(old, [...fresh.childNodes]);
  if (old.given !== fresh.given && !old.matches("input:focus, textarea:focus")) old.value = fresh.given ?? "";
  old.given = fresh.given;
  return old;
}

function isSelected(node) {
  const selection = getSelection();
  return selection.type === "Range" && selection.containsNode(node, true);
}
