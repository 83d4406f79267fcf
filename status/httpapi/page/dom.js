// @ts-check
// Builds and updates elements. Strings only ever become text nodes, so users' text stays text.

/** @typedef {Node | string | false | undefined} Child */

/**
 * @param {string} spec the tag, and its classes after dots
 * @param {...Child} children those that are empty are left out
 * @returns {HTMLElement}
 */
export function el(spec, ...children) {
  const [tag, ...classes] = spec.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const child of children) {
    if (child) element.append(child);
  }
  return element;
}

/**
 * Gives an element the identity by which patchChildren finds it again, anywhere on the page.
 * @param {string} id
 * @param {HTMLElement} element
 */
export function keyed(id, element) {
  element.id = id;
  return element;
}

/**
 * @param {string} href never users' text as it came
 * @param {...Child} children
 */
export function link(href, ...children) {
  const anchor = el("a", ...children);
  anchor.setAttribute("href", href);
  return anchor;
}

/** @param {...Child} children those that are empty are left out */
export function facts(...children) {
  return el("span.facts", ...children.map((fact) => fact && el("span", fact)));
}

/**
 * A bar, for a figure that the text beside it gives too.
 * @param {number} part
 * @param {number} whole
 * @param {string} [tone] if not that of its card
 */
export function meter(part, whole, tone) {
  const filled = el(tone ? `span.${tone}` : "span");
  filled.style.width = `${(100 * part / Math.max(part, whole, 1)).toFixed(1)}%`;
  return el("div.meter", part > 0 && filled);
}

/**
 * Makes an element's children like the wanted ones. Those that stay in place keep their selection, and the focus stays even in one that moves.
 * @param {HTMLElement} shown
 * @param {HTMLElement} wanted
 */
export function patchChildren(shown, wanted) {
  const focused = document.activeElement;
  patchTree(shown, wanted, new Map([...shown.querySelectorAll("[id]")].map((element) => [element.id, element])));
  // A browser takes the focus from an element that is moved.
  if (focused instanceof HTMLElement && focused !== document.activeElement) focused.focus({ preventScroll: true });
}

/**
 * @param {HTMLElement} shown
 * @param {HTMLElement} wanted
 * @param {Map<string, Element>} unplaced the keyed elements that have yet to be given their place
 */
function patchTree(shown, wanted, unplaced) {
  const spare = [...shown.childNodes].filter((node) => !(node instanceof Element && node.id));
  /** @param {Node} model @returns {Node} */
  const reuse = (model) => {
    const id = model instanceof Element && model.id;
    const found = id ? unplaced.get(id) : spare.find((node) => node.nodeName === model.nodeName);
    if (found?.nodeName !== model.nodeName) return model instanceof Element ? document.createElement(model.localName) : model.cloneNode();
    if (id) unplaced.delete(id);
    else spare.splice(spare.indexOf(found), 1);
    return found;
  };
  const models = [...wanted.childNodes];
  const nodes = models.map(reuse);
  const staying = new Set(nodes);
  for (const child of [...shown.childNodes]) {
    if (!staying.has(child)) child.remove();
  }
  nodes.forEach((node, i) => {
    const model = models[i];
    if (shown.childNodes[i] !== node) shown.insertBefore(node, shown.childNodes[i] ?? null);
    if (node instanceof HTMLElement && model instanceof HTMLElement) {
      patchAttributes(node, model);
      patchTree(node, model, unplaced);
    } else if (node.nodeValue !== model.nodeValue) {
      node.nodeValue = model.nodeValue;
    }
  });
}

/**
 * @param {HTMLElement} shown
 * @param {HTMLElement} wanted
 */
function patchAttributes(shown, wanted) {
  for (const name of ["id", "class", "href", "open"]) {
    const value = wanted.getAttribute(name);
    if (value === null) shown.removeAttribute(name);
    else if (value !== shown.getAttribute(name)) shown.setAttribute(name, value);
  }
  // The content security policy refuses style as an attribute.
  if (shown.style.cssText !== wanted.style.cssText) shown.style.cssText = wanted.style.cssText;
}
