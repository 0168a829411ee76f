// Elements. Text only ever becomes a text node.

const $ = selector => document.querySelector(selector);

function el(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

// keyed says which item of a list a node stands for, so that show follows it when the list changes.
function keyed(key, node) {
  node.dataset.key = key;
  return node;
}

// show gives an element these children, leaving out any that are false or empty.
// It changes only what differs, so what is selected, focused or open stays so.
// Nodes are reused, so they must have no listeners of their own.
function show(selector, ...children) {
  patch($(selector), el("div", "", ...children.filter(Boolean)));
}

function patch(parent, model) {
  const alike = (a, b) => a.nodeName === b.nodeName && a.dataset?.key === b.dataset?.key;
  const unused = new Set(parent.childNodes);
  const children = [...model.childNodes].map(wanted => {
    const node = [...unused].find(node => alike(node, wanted));
    if (!node) return wanted;
    unused.delete(node);
    update(node, wanted);
    return node;
  });
  for (const node of unused) node.remove();
  const focused = document.activeElement;
  children.forEach((node, i) => node === parent.childNodes[i] || parent.insertBefore(node, parent.childNodes[i] ?? null));
  if (document.activeElement !== focused) focused.focus({preventScroll: true}); // it has moved
}

function update(node, model) {
  if (node instanceof Text) {
    if (node.data !== model.data) node.data = model.data;
    return;
  }
  for (const name of node.getAttributeNames()) if (name !== "open" && !model.hasAttribute(name)) node.removeAttribute(name);
  for (const {name, value} of model.attributes) if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  patch(node, model);
}
