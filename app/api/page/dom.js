// Views describe elements with `h`, and `render` makes the document match. Elements that are already there are
// changed in place, so that drawing again never takes the focus or the caret away.

export const byId = (id) => document.getElementById(id);

/**
 * Strings among the children become text, never markup. `key` tells siblings of one tag apart. `mount` is called with
 * the element each time that it is drawn, and the children of a `foreign` one are left to it.
 */
export function h(tag, { key, mount, foreign, ...attributes } = {}, ...children) {
  return { tag, key, mount, foreign, attributes, children };
}

const drawn = new WeakMap(); // from a node to its identity among its siblings, and its description

export function render(parent, ...children) {
  const old = new Map([...parent.childNodes].map((node) => [drawn.get(node)?.identity ?? node, node]));
  const counts = new Map();
  const nodes = children
    .flat(Infinity)
    .filter(Boolean)
    .map((child) => {
      const kind = `${child.tag} ${child.key ?? child.attributes?.id ?? child.attributes?.class}`;
      counts.set(kind, (counts.get(kind) ?? 0) + 1);
      const identity = `${kind} ${counts.get(kind)}`;
      const node = old.get(identity) ?? (child.tag ? document.createElement(child.tag) : new Text());
      old.delete(identity);
      if (drawn.get(node)?.child === child) return node; // the same text, or a description that was remembered
      if (child.tag) patch(node, child);
      else node.data = child;
      drawn.set(node, { identity, child });
      return node;
    });
  for (const node of old.values()) node.remove();
  nodes.forEach(
    (node, index) => parent.childNodes[index] === node || parent.insertBefore(node, parent.childNodes[index]),
  );
}

function patch(node, { attributes, children, mount, foreign }) {
  if (!foreign) render(node, children); // first, since a select's value must be among its options
  const before = drawn.get(node)?.child.attributes ?? {};
  for (const name of Object.keys({ ...before, ...attributes })) {
    const value = attributes[name];
    if (name.startsWith("on")) node[name] = value;
    else if (name === "value" && node.matches("input, select, textarea")) node.value === value || (node.value = value);
    else if (value === before[name]) continue;
    else if (value == null || value === false) node.removeAttribute(name);
    else node.setAttribute(name, value === true ? "" : value);
  }
  mount?.(node);
}

export const button = (caption, onclick, attributes) =>
  h("button", { type: "button", onclick, ...attributes }, caption);

export const buttonRow = (buttons) => buttons.some(Boolean) && h("p", { class: "buttons" }, buttons);

export const hint = (...text) => h("p", { class: "hint" }, text);

/** A handler for a form's submit, or a link's click, in place of the browser's own action. */
export const instead = (action) => (event) => {
  event.preventDefault();
  action();
};

export function chooseFile(use) {
  const input = byId("file");
  input.value = ""; // so that the same file, once corrected, can be chosen again
  input.onchange = () => input.files.length && use(input.files[0]);
  input.click();
}

export function save(blob, name) {
  const href = URL.createObjectURL(blob);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
