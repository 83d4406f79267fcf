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
 * Makes an element's children like the wanted ones. Those that stay keep their selection and focus.
 * @param {HTMLElement} shown
 * @param {HTMLElement} wanted
 */
export function patchChildren(shown, wanted) {
  const next = [...wanted.childNodes];
  const keys = new Set(next.map(keyOf));
  for (const child of [...shown.childNodes]) {
    if (!keys.has(keyOf(child))) child.remove();
  }
  next.forEach((child, i) => {
    const present = shown.childNodes[i];
    if (!present || keyOf(present) !== keyOf(child)) {
      shown.insertBefore(child, present ?? null);
    } else if (present instanceof HTMLElement && child instanceof HTMLElement) {
      patchElement(present, child);
    } else if (present.nodeValue !== child.nodeValue) {
      present.nodeValue = child.nodeValue;
    }
  });
  while (shown.childNodes.length > next.length) shown.lastChild?.remove();
}

/** @param {Node} node */
function keyOf(node) {
  return node.nodeName + (node instanceof HTMLElement ? node.id : "");
}

/**
 * @param {HTMLElement} shown
 * @param {HTMLElement} wanted
 */
function patchElement(shown, wanted) {
  if (shown.className !== wanted.className) shown.className = wanted.className;
  if (shown.style.cssText !== wanted.style.cssText) shown.style.cssText = wanted.style.cssText;
  shown.toggleAttribute("open", wanted.hasAttribute("open"));
  patchChildren(shown, wanted);
}
