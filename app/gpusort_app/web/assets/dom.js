// Builds elements, and updates the page from them. A string is only ever text.

const EVENTS = ["onclick", "onchange", "oninput", "onkeydown"];

/** `h("a.button", {href}, "text")`. Attributes and children that are null or false are left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else if (name === "style") element.style.cssText = value; // the policy forbids the attribute
    else if (isGiven(value)) element.setAttribute(name, value === true ? "" : value);
  }
  if (classes.length) element.classList.add(...classes);
  element.append(...nodes(children));
  return element;
}

/**
 * Makes `parent` hold the like of `children`, but keeps the elements that are there, so that a
 * refresh takes away neither the focus nor a selection. An element with a `data-key` only ever
 * stands for the same key.
 */
export function update(parent, ...children) {
  const unused = new Set(parent.childNodes);
  const wanted = nodes(children).map((fresh) => {
    for (const old of unused) {
      if (old.nodeName === fresh.nodeName && old.dataset?.key === fresh.dataset?.key) {
        unused.delete(old);
        return assimilated(old, fresh);
      }
    }
    return fresh;
  });
  for (const old of unused) old.remove();
  let next = parent.firstChild;
  for (const node of wanted) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function assimilated(old, fresh) {
  if (!(old instanceof Element)) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return old;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (value === old.getAttribute(name)) continue;
    if (name === "style") old.style.cssText = value ?? "";
    else if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  for (const name of EVENTS) old[name] = fresh[name];
  const choice = fresh.value;
  update(old, [...fresh.childNodes]);
  if (old instanceof HTMLSelectElement && old.value !== choice) old.value = choice;
  return old;
}

function nodes(children) {
  const given = children.flat(Infinity).filter(isGiven);
  return given.map((child) => (child instanceof Node ? child : new Text(child)));
}

function isGiven(value) {
  return value !== null && value !== undefined && value !== false;
}
