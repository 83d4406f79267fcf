// @ts-check
// Sorts pods under their workloads. It draws nothing.

import { addressOf } from "./address.js";
import { isFinished, isGone } from "./pods.js";

/**
 * @typedef {import("./pods.js").Pod} Pod
 * @typedef {import("./workloads.js").Workload} Workload
 * @typedef {{ref: import("./address.js").Ref, workload?: Workload, pods: Pod[]}} Group a cluster's has no workload, as the node knows only the pods
 */

/**
 * @param {Workload[]} workloads
 * @param {Pod[]} pods
 * @returns {{groups: Group[], bare: Pod[]}} without the pods that are gone
 */
export function group(workloads, pods) {
  /** @type {Group[]} */
  const local = workloads.map((workload) => ({ ref: workload, workload, pods: [] }));
  const byPod = new Map(local.flatMap((group) => (group.workload?.pods ?? []).map(({ uid }) => [uid, group])));
  /** @type {Map<string, Group>} */
  const assigned = new Map();
  const bare = [];
  for (const pod of pods.filter((pod) => !isGone(pod))) {
    let owner = byPod.get(pod.uid);
    if (!owner && pod.source === "api" && pod.owner) {
      const ref = { ...pod.owner, namespace: pod.namespace, cluster: true };
      owner = assigned.get(addressOf(ref)) ?? { ref, pods: [] };
      assigned.set(addressOf(ref), owner);
    }
    if (owner) owner.pods.push(pod);
    else bare.push(pod);
  }
  return { groups: [...local, ...assigned.values()], bare };
}

/**
 * A pod that has failed does not count once another has taken its place.
 * @param {Group} group
 */
export function isStuck({ workload, pods }) {
  if (workload?.stuck || pods.some((pod) => pod.stuck && !isFinished(pod))) return true;
  // A cluster's pods can be of the same second, and then a success decides.
  const newest = Math.max(...pods.map((pod) => Date.parse(pod.created)));
  return !workload && pods.length > 0 && pods.every((pod) => isFinished(pod) && (pod.stuck || Date.parse(pod.created) < newest));
}

/** @param {Group} group */
export function isComplete(group) {
  const { workload, pods } = group;
  if (isStuck(group) || !pods.every(isFinished)) return false;
  return !workload || workload.kind === "Job" && !workload.waits && workload.ready >= workload.desired;
}
