// Strings become text nodes and never markup, whatever a name or a label holds.

export const byId = (id) => document.getElementById(id);

/** h("p.quiet", {title: "…"}, "text", child, [more]). Children that are false or null are left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  const { style, ...attributes } = children[0]?.constructor === Object ? children.shift() : {};
  // The content security policy refuses style attributes, but not this.
  Object.assign(element.style, style);
  for (const [name, value] of Object.entries(attributes)) {
    if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...present(children));
  return element;
}

/** Replaces the children, and keeps what is focused and unfolded by its `data-key`. */
export function fill(parent, ...children) {
  const next = h("div", children);
  const twin = (old) => next.querySelector(`[data-key="${CSS.escape(old.dataset.key)}"]`);
  for (const old of parent.querySelectorAll("summary[data-key]")) {
    twin(old)?.parentElement.toggleAttribute("open", old.parentElement.open);
  }
  const [before, after] = [parent.childNodes, [...next.childNodes]];
  // Rewriting the same text would drop a selection, and a screen reader would say it again.
  if (before.length === after.length && after.every((each, i) => each.isEqualNode(before[i]))) return;
  const focused = parent.querySelector("[data-key]:focus");
  const successor = focused && twin(focused);
  parent.replaceChildren(...after);
  successor?.focus({ preventScroll: true });
}

export function fold(key, summary, ...children) {
  return h("details", h("summary", { "data-key": key }, summary), children);
}

/** Opens the node's details. */
export function nodeLink(node, context, text = node.name) {
  return h("button.link", { "data-node": node.id, "data-key": `${context} ${node.id}` }, text);
}

function present(children) {
  return children.flat(Infinity).filter((child) => child != null && child !== false);
}
