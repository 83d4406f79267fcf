// @ts-check
// Draws what all objects of the manifests have in common.

import { addressOf, nameLink } from "./address.js";
import { el, facts, keyed, link } from "./dom.js";
import { clock } from "./format.js";

/**
 * @typedef {{warning?: boolean, reason: string, message: string, count: number, last: string}} ItemEvent
 * @typedef {{kind: string, namespace?: string, name: string, summary: string, waits: boolean, stuck: boolean,
 *   phase: "Current" | "InProgress" | "Failed", file?: string, created?: string, events?: ItemEvent[]}} Item
 * @typedef {{uid: string, name: string, old?: boolean, ready: boolean}} Member a pod, as an item lists it
 * @typedef {import("./dom.js").Child} Child
 * @typedef {import("./main.js").View} View
 */

/**
 * @param {Item} item
 * @param {string} calm the tone of one that waits for nothing
 */
export function itemTone(item, calm) {
  return item.stuck ? "bad" : item.waits ? "busy" : calm;
}

/**
 * @param {Item} item
 * @param {string} calm the state of one that waits for nothing
 */
export function itemState(item, calm) {
  if (item.stuck) return item.created ? "Stuck" : "Refused";
  return item.waits ? "Waiting" : calm;
}

/**
 * @param {Item} item
 * @param {View} view
 * @param {{style?: string, tone?: string, state?: string, explain?: boolean, facts?: Child[], figure?: Child}} look
 *   explain shows the sentence even if the item waits for nothing
 * @param {...Child} more
 */
export function itemCard(item, view, look = {}, ...more) {
  const { style = "other", tone = itemTone(item, "good"), state = itemState(item, "In force") } = look;
  return keyed(addressOf(item), el(`div.card.${style}.${tone}`,
    el("div.title", el("span.kind", item.kind === "PersistentVolumeClaim" ? "Claim" : item.kind), nameLink(item), el("span.badge", state)),
    facts(...(look.facts ?? []), (view.alone || item.stuck) && item.file),
    look.figure,
    (item.waits || look.explain || view.alone) && el("p.sentence", item.summary),
    ...more,
    view.alone && item.events && el("ul.rows.events", ...item.events.map(eventRow))));
}

/** @param {ItemEvent} event */
function eventRow(event) {
  return el(`li.${event.warning ? "bad" : "idle"}`, el("span.dim", clock(event.last)), el("span.state", event.reason),
    el("span", event.message, event.count > 1 && el("span.dim", ` (${event.count} times)`)));
}

/**
 * Names the pods that use something, as facts.
 * @param {string} id of the card
 * @param {{namespace?: string, name: string}[]} pods
 * @param {View} view
 * @returns {Child[]}
 */
export function podLinks(id, pods, view) {
  const named = view.alone ? pods : pods.slice(0, 3);
  return [
    ...named.map(({ namespace, name }) => keyed(`${id}/${namespace}/${name}`, link(addressOf({ kind: "Pod", namespace, name }), `pod ${namespace}/${name}`))),
    pods.length > named.length && `and ${pods.length - named.length} more`,
  ];
}
