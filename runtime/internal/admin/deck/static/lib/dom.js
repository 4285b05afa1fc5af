// Views describe elements with h, and render changes the document to match. A node that is still wanted stays where it
// is, which is what keeps focus, selection and scroll through a live update. A string only ever becomes a text node.

const SVG = 'http://www.w3.org/2000/svg';
const shown = new WeakMap(); // the description that each node was last made to match

// h('td.num', {title}, ...children) describes an element. Children nest in arrays, and null, false and '' show nothing.
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split('.');
  const attrs = children[0]?.constructor === Object ? children.shift() : {};
  return new Description(tag, { ...attrs, class: [...classes, attrs.class].filter(Boolean).join(' ') || null }, children);
}

class Description {
  constructor(tag, attrs, children) {
    Object.assign(this, { tag, attrs, children });
  }
}

export function render(parent, children) {
  const wanted = flatten([children], '', new Map());
  const kept = new Map();
  for (const node of [...parent.childNodes]) {
    const key = shown.get(node)?.key;
    if (wanted.has(key)) kept.set(key, node);
    else node.remove();
  }

  let next = parent.firstChild;
  for (const [key, child] of wanted) {
    const node = kept.get(key) ?? create(parent, child);
    update(node, child, key);
    // Moving a node takes its focus and selection away, so its neighbours move around it.
    if (node === next || (kept.has(key) && inUse(node))) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

// A child is known by its key attribute, or else by its place, in which absent siblings count.
function flatten(children, place, into) {
  children.forEach((child, i) => {
    if (Array.isArray(child)) flatten(child, `${place}${i}.`, into);
    else if (child instanceof Description) into.set(`${place}${child.tag}${child.attrs.key === undefined ? i : `=${child.attrs.key}`}`, child);
    else if (child || child === 0) into.set(place + i, visible(String(child)));
  });
  return into;
}

const inUse = (node) => node.contains(document.activeElement) || node.contains(getSelection().anchorNode);

function create(parent, { tag }) {
  if (!tag) return document.createTextNode('');
  return tag === 'svg' || parent.namespaceURI === SVG ? document.createElementNS(SVG, tag) : document.createElement(tag);
}

function update(node, child, key) {
  const last = shown.get(node)?.child;
  if (last === child) return;
  shown.set(node, { key, child });
  if (typeof child === 'string') {
    node.data = child;
    return;
  }
  const before = last?.attrs ?? {};
  render(node, child.children);
  for (const name in { ...before, ...child.attrs }) {
    if (name !== 'key' && (before[name] !== child.attrs[name] || name === 'checked')) set(node, name, child.attrs[name]);
  }
}

function set(node, name, value) {
  if (name.startsWith('on') || name === 'checked') node[name] = value;
  else if (name === 'value') fill(node, value);
  else if (name === 'style') Object.assign(node.style, value); // the content security policy refuses the attribute
  else if (value === undefined || value === null || value === false) node.removeAttribute(name);
  else node.setAttribute(name, value === true && !name.startsWith('aria-') ? '' : value);
}

// fill leaves a field alone while it is being typed in.
function fill(field, value = '') {
  if (field === document.activeElement) return;
  field.value = value;
  if (field.tagName === 'TEXTAREA') field.setSelectionRange(0, 0);
}

// visible spells out the characters that would hide in a text, or turn its neighbours around.
function visible(text) {
  return text
    .replace(/[\0-\x08\v\f\x0e-\x1f]|\r(?!\n)/g, (c) => String.fromCharCode(0x2400 + c.charCodeAt(0)))
    .replace(/[\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, '0')}`);
}
