// @ts-check
// Decides which cards an address shows, and in what order.

import { addressOf, home, spell } from "./address.js";
import { el, keyed, link } from "./dom.js";
import { firstFew } from "./folds.js";
import { group, isComplete, isStuck } from "./groups.js";
import { header, nodeProblems } from "./health.js";
import { ingressCard } from "./ingresses.js";
import { itemCard } from "./items.js";
import { isGone, podCard, tone } from "./pods.js";
import { serviceCard } from "./services.js";
import { badFiles, sourceCard } from "./sources.js";
import { claimCard, needsHelp, volumeCard } from "./volumes.js";
import { groupCard } from "./workloads.js";

/**
 * @typedef {import("./main.js").Overview} Overview
 * @typedef {import("./main.js").View} View
 * @typedef {import("./dom.js").Child} Child
 * @typedef {{section?: string, stuck: boolean, refs: import("./address.js").Ref[], draw: (view: View) => HTMLElement}} Entry
 *   a card; one without a section shows only when it is stuck, or at the address of one of its refs
 */

// On a node with more pods, the timelines start closed.
const fewPods = 6;

const headings = {
  help: "Needs help", workloads: "Workloads", assigned: "Workloads of the cluster", ingresses: "Ingresses", services: "Services",
  pods: "Pods", volumes: "Volumes", others: "Other objects", finished: "Finished", removed: "Lately removed",
};

/**
 * @param {Overview} overview
 * @returns {Entry[]}
 */
function entries({ workloads, ingresses, clusterIngresses, services, claims, others, pods, storage }) {
  const { groups, bare } = group(workloads, pods);
  const few = pods.filter((pod) => !isGone(pod)).length <= fewPods;
  /** @type {Entry[]} */
  const all = [];
  for (const group of groups) {
    const section = isComplete(group) ? "finished" : group.workload ? "workloads" : "assigned";
    const jobs = (group.workload?.schedule?.runs ?? []).map(({ name }) => ({ kind: "Job", namespace: group.ref.namespace, name }));
    all.push({ section, stuck: isStuck(group), refs: [group.ref, ...jobs], draw: (view) => groupCard(group, view) });
  }
  for (const ingress of [...ingresses, ...clusterIngresses]) {
    all.push({ section: "ingresses", stuck: ingress.stuck, refs: [ingress], draw: (view) => ingressCard(ingress, view) });
  }
  for (const service of services) {
    all.push({ section: "services", stuck: service.stuck, refs: [service], draw: (view) => serviceCard(service, view) });
  }
  for (const pod of bare) {
    const open = pod.state === "Terminating" || tone(pod) !== "idle" && few;
    all.push({ section: "pods", stuck: pod.stuck, refs: [], draw: (view) => podCard(pod, view, { open }) });
  }
  for (const claim of claims) {
    const volume = storage.volumes.find((volume) => volume.name === claim.volume);
    all.push({ section: "volumes", stuck: claim.stuck || !!volume && needsHelp(volume), refs: [claim], draw: (view) => claimCard(claim, volume, view) });
  }
  for (const volume of storage.volumes.filter((volume) => !claims.some((claim) => claim.volume === volume.name))) {
    all.push({ section: "volumes", stuck: needsHelp(volume), refs: [], draw: (view) => volumeCard(volume, view) });
  }
  if (storage.error) all.push({ stuck: true, refs: [], draw: () => el("p.card.bad.sentence", `The volumes cannot be listed: ${storage.error}`) });
  for (const item of others) {
    all.push({ section: item.waits ? "others" : undefined, stuck: item.stuck, refs: [item], draw: (view) => itemCard(item, view) });
  }
  for (const pod of pods.filter(isGone)) {
    all.push({ section: "removed", stuck: false, refs: [], draw: (view) => podCard(pod, view) });
  }
  return all;
}

/**
 * Counts what is shown in red: a workload once, however many of its pods are.
 * @param {Overview} overview
 */
export function troubles(overview) {
  return nodeProblems(overview).length + (overview.sources ?? []).flatMap(badFiles).length + entries(overview).filter((entry) => entry.stuck).length;
}

/**
 * @param {Overview} overview
 * @param {View} view
 * @returns {Child[]}
 */
function everything(overview, view) {
  const all = entries(overview);
  const sections = Object.entries(headings).map(([id, heading]) => {
    const cards = all.filter((entry) => (entry.stuck ? "help" : entry.section) === id).map((entry) => entry.draw(view));
    const past = id === "finished" || id === "removed";
    return cards.length > 0 && keyed(id, el("section", el("h2", heading), ...(past ? firstFew(id, cards, view) : cards)));
  });
  const [help, ...calm] = sections;
  const sources = keyed("sources", el("section", el("h2", "Sources"), ...(overview.sources ?? []).map(sourceCard)));
  // A bad file is the cause of what it makes stuck, so it comes before that.
  const top = overview.sources?.some((source) => badFiles(source).length > 0) ? [sources, help] : [help, sources];
  const empty = all.every((entry) => entry.section === "removed");
  return [...top, empty && el("p.dim.empty", "Nothing runs here. Put a manifest in a source, and it shows."), ...calm];
}

/**
 * @param {Overview} overview
 * @param {string} address
 * @param {View} view
 * @returns {Child[]}
 */
function one(overview, address, view) {
  // An edited pod shares its name with the one that it replaces, and the commands take a name without the node's too.
  const names = [address, `${address}-${overview.node.metadata.name}`];
  const pods = names.map((name) => overview.pods.filter((pod) => addressOf({ ...pod, kind: "Pod" }) === name)).find((found) => found.length > 0) ?? [];
  const owner = group(overview.workloads, overview.pods).groups.find((group) => group.pods.includes(pods[0]))?.ref;
  const cards = [
    ...pods.map((pod) => podCard(pod, view, { open: true })),
    ...entries(overview).filter((entry) => entry.refs.some((ref) => addressOf(ref) === address)).map((entry) => entry.draw(view)),
  ];
  const absence = cards.length === 0 ? `This node has no ${spell(address)}. It is gone, or was never here.`
    : pods.length > 0 && pods.every(isGone) && "This pod is gone. Its last timeline is kept for a while.";
  return [
    el("nav", link(home, "Everything on this node"), owner && " › ", owner && link(addressOf(owner), `${owner.kind} ${owner.name}`)),
    keyed("object", el("section", absence && el("p.card.idle.absent", absence), ...cards)),
  ];
}

/**
 * @param {Overview} overview
 * @param {string} address
 * @param {View} view
 */
export function layout(overview, address, view) {
  return el("main", header(overview), ...(view.alone ? one(overview, address, view) : everything(overview, view)),
    el("p.dim.legend", "In a timeline, long gaps are drawn shorter, so that short steps show."));
}
