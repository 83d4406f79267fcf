// @ts-check
// Draws a volume and its use.

import { el } from "./dom.js";
import { duration, size } from "./format.js";

/**
 * @typedef {{name: string, kind: string, namespace?: string, claim?: string, state: string, path: string, pods?: string[],
 *   purgeAt?: string, measuredAt?: string, capacityBytes: number, usedBytes: number, availableBytes: number,
 *   enforced: boolean, nearlyFull: boolean, problem?: string}} Volume
 */

/** @param {Volume} volume */
export function needsHelp(volume) {
  return volume.nearlyFull || !!volume.problem;
}

/**
 * @param {Volume} volume
 * @param {number} now
 */
function sentence(volume, now) {
  if (volume.problem) return `It cannot be used: ${volume.problem}.`;
  if (volume.nearlyFull) return `Only ${size(volume.availableBytes)} is left. Remove files, raise the claim's size, or free the disk.`;
  switch (volume.state) {
    case "Trash": {
      const left = (Date.parse(volume.purgeAt ?? "") - now) / 1000;
      return `It goes for good ${left > 0 ? `in ${duration(left)}` : "when the API server next answers"}. berth-agent volumes restore brings it back.`;
    }
    case "Orphaned": return "No PersistentVolume has it. berth-agent volumes can restore or delete it.";
    case "Released": return "Its claim is gone, and its PersistentVolume keeps it.";
    case "Incoming": return "It waits for a claim of this name on this node.";
  }
  return "";
}

/**
 * @param {Volume} volume
 * @param {number} now by the node's clock
 */
export function volumeCard(volume, now) {
  const measured = volume.measuredAt && !volume.problem;
  const facts = [
    measured && `${size(volume.usedBytes)} of ${size(volume.capacityBytes)}${volume.enforced ? ", enforced" : ""}`,
    volume.kind,
    ...(volume.pods ?? []).map((pod) => `pod ${pod}`),
    volume.claim && volume.name,
  ];
  const said = sentence(volume, now);
  return el(`div.card.volume.${needsHelp(volume) ? "bad" : volume.pods ? "good" : "idle"}`,
    el("div.title", el("span.name", volume.claim && el("span.dim", `${volume.namespace}/`), volume.claim ?? volume.name),
      el("span.badge", volume.nearlyFull ? "Nearly full" : volume.problem ? "Unavailable" : volume.state)),
    el("div.facts", ...facts.map((fact) => fact && el("span", fact))),
    said && el("p.sentence", said));
}
