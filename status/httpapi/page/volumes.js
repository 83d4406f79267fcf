// @ts-check
// Draws volumes and claims with their use.

import { addressOf } from "./address.js";
import { el, facts, keyed, meter } from "./dom.js";
import { duration, size } from "./format.js";
import { itemCard, itemTone, podLinks } from "./items.js";

/**
 * @typedef {{name: string, kind: string, namespace?: string, claim?: string, state: string, path: string, pods?: string[],
 *   purgeAt?: string, measuredAt?: string, capacityBytes: number, usedBytes: number, availableBytes: number,
 *   enforced: boolean, nearlyFull: boolean, problem?: string}} Volume
 * @typedef {import("./items.js").Item & {volume?: string, sizeBytes: number, pods: import("./items.js").Member[]}} Claim
 * @typedef {import("./main.js").View} View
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

/** @param {Volume} volume */
function use(volume) {
  return !!volume.measuredAt && !volume.problem && `${size(volume.usedBytes)} of ${size(volume.capacityBytes)}${volume.enforced ? ", enforced" : ""}`;
}

/** @param {Volume} volume */
function useMeter(volume) {
  return !!use(volume) && meter(volume.usedBytes, volume.capacityBytes);
}

/** @param {Volume} volume */
function state(volume) {
  return volume.nearlyFull ? "Nearly full" : volume.problem ? "Unavailable" : volume.state;
}

/**
 * Draws a volume that no claim of the manifests has.
 * @param {Volume} volume
 * @param {View} view
 */
export function volumeCard(volume, view) {
  const id = `volume-${volume.name}`;
  const said = sentence(volume, view.now);
  const pods = (volume.pods ?? []).map((pod) => pod.split("/")).map(([namespace, name]) => ({ namespace, name }));
  return keyed(id, el(`div.card.volume.${needsHelp(volume) ? "bad" : volume.pods ? "good" : "idle"}`,
    el("div.title", el("span.kind", "Volume"), el("span.name", volume.claim && el("span.dim", `${volume.namespace}/`), volume.claim ?? volume.name),
      el("span.badge", state(volume))),
    facts(use(volume), volume.kind, ...podLinks(id, pods, view), volume.claim && volume.name),
    useMeter(volume),
    said && el("p.sentence", said)));
}

/**
 * @param {Claim} claim
 * @param {Volume | undefined} volume
 * @param {View} view
 */
export function claimCard(claim, volume, view) {
  const said = volume && sentence(volume, view.now);
  const pods = claim.pods.map(({ name }) => ({ namespace: claim.namespace, name }));
  const calm = claim.pods.length > 0 ? "good" : "idle";
  return itemCard(claim, view, {
    style: "volume",
    tone: volume && needsHelp(volume) ? "bad" : itemTone(claim, calm),
    state: volume ? state(volume) : claim.volume ? "Bound" : "Pending",
    explain: !volume,
    facts: [volume && use(volume) || size(claim.sizeBytes), volume?.kind, ...podLinks(addressOf(claim), pods, view), view.alone && volume?.path],
    figure: volume && useMeter(volume),
  }, said && el("p.sentence", said));
}
