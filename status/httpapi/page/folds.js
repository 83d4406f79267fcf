// @ts-check
// Draws what the reader can open and close. What is closed stays out of the document, which keeps a full node quick.

import { el, keyed } from "./dom.js";

/**
 * @param {string} id
 * @param {string} spec as for el
 * @param {boolean} open
 * @param {HTMLElement} summary
 * @param {() => HTMLElement[]} contents
 */
export function disclosure(id, spec, open, summary, contents) {
  const details = keyed(id, el(spec, summary, ...(open ? contents() : [])));
  details.toggleAttribute("open", open);
  return details;
}

/**
 * Puts cards out of the way.
 * @param {string} id
 * @param {string} label
 * @param {HTMLElement[]} cards
 * @param {import("./main.js").View} view
 */
export function fold(id, label, cards, view) {
  if (cards.length === 0) return undefined;
  // A card that moves in here must not take the focus out of view.
  if (cards.some((card) => view.focused.has(card.id))) view.chosen.set(id, true);
  return disclosure(id, "details.fold", view.chosen.get(id) ?? view.alone, el("summary", label), () => cards);
}

/**
 * Shows the first cards of a long list, and folds the others.
 * @param {string} id
 * @param {HTMLElement[]} cards
 * @param {import("./main.js").View} view
 */
export function firstFew(id, cards, view) {
  const few = 4;
  // A fold takes as much room as one more card.
  if (view.alone || cards.length <= few + 1) return cards;
  return [...cards.slice(0, few), fold(`${id}/more`, `${cards.length - few} more`, cards.slice(few), view)];
}
