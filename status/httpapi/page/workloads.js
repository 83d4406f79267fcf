// @ts-check
// Draws a workload with its rollout or its runs, and its pods.

import { addressOf, nameLink } from "./address.js";
import { el, facts, keyed, meter } from "./dom.js";
import { firstFew, fold } from "./folds.js";
import { count, date, roughly } from "./format.js";
import { isComplete, isStuck } from "./groups.js";
import { itemCard, itemState, itemTone } from "./items.js";
import { isFinished, podCard, tone } from "./pods.js";

/**
 * @typedef {{name: string, state: "Running" | "Complete" | "Failed", started: string, ended?: string}} Run
 * @typedef {{spec: string, timeZone: string, next?: string, last?: string, runs: Run[]}} Schedule
 * @typedef {import("./items.js").Item & {images: string[] | null, desired: number, ready: number, revision?: string,
 *   pods: import("./items.js").Member[] | null, schedule?: Schedule}} Workload
 * @typedef {import("./groups.js").Group} Group
 * @typedef {import("./main.js").View} View
 */

/**
 * @param {Group} group
 * @param {View} view
 */
export function groupCard(group, view) {
  const { workload } = group;
  if (!workload) return assignedCard(group, view);
  const { schedule } = workload;
  const idle = !schedule && workload.kind !== "Job" ? workload.desired === 0 : !schedule?.next;
  const rolling = !!workload.pods?.some((pod) => pod.old);
  return itemCard(workload, view, {
    style: "workload",
    tone: isStuck(group) ? "bad" : itemTone(workload, idle ? "idle" : "good"),
    state: state(group, workload, rolling),
    explain: group.pods.length === 0,
    facts: [
      ...(schedule ? scheduleFacts(schedule, view.now) : [`${workload.ready}/${workload.desired} ${workload.kind === "Job" ? "complete" : "ready"}`]),
      workload.revision && `revision ${workload.revision}`,
      ...(schedule && !view.alone ? [] : workload.images ?? []),
    ],
    figure: rolling && rollout(workload),
  }, schedule && runs(schedule, view), members(group, view));
}

/**
 * @param {Group} group
 * @param {Workload} workload
 * @param {boolean} rolling
 */
function state(group, workload, rolling) {
  if (workload.kind === "Job" && workload.phase === "Failed" && workload.created && workload.ready < workload.desired && group.pods.every(isFinished)) return "Failed";
  if (workload.schedule?.runs.at(-1)?.state === "Failed") return "Last run failed";
  if (workload.stuck) return itemState(workload, "");
  if (isStuck(group)) return "Degraded";
  if (workload.schedule) return workload.waits ? "Running" : workload.schedule.next ? "Scheduled" : "Suspended";
  if (workload.kind === "Job") return workload.waits ? "Running" : isComplete(group) ? "Complete" : "Suspended";
  if (rolling && workload.phase === "InProgress") return "Rolling out";
  return itemState(workload, workload.desired > 0 ? "Ready" : "Scaled to 0");
}

/**
 * The node sees only its own share of a cluster's workload.
 * @param {Group} group
 * @param {View} view
 */
function assignedCard(group, view) {
  const active = group.pods.filter((pod) => !isFinished(pod));
  const waiting = active.some((pod) => pod.waits);
  const ready = active.filter((pod) => pod.ready === pod.containers).length;
  const [colour, word] = isStuck(group) ? ["bad", "Stuck"] : waiting ? ["busy", "Waiting"] : active.length > 0 ? ["good", "Ready"] : ["idle", "Finished"];
  return keyed(addressOf(group.ref), el(`div.card.workload.assigned.${colour}`,
    el("div.title", el("span.kind", group.ref.kind), nameLink(group.ref), el("span.badge", word)),
    facts("from the cluster", active.length > 0 && `${ready}/${active.length} ready on this node`),
    members(group, view)));
}

/** @param {Workload} workload */
function rollout({ pods, desired }) {
  const ready = (pods ?? []).filter((pod) => pod.ready);
  const old = ready.filter((pod) => pod.old).length;
  const fresh = ready.length - old;
  return el("div.rollout",
    el("span", `${fresh} of ${desired} new ready`), meter(fresh, desired, "good"),
    el("span", `${old} old still serving`), meter(old, desired, "idle"));
}

/**
 * @param {Schedule} schedule
 * @param {number} now
 */
function scheduleFacts({ spec, timeZone, last, next }, now) {
  return [
    `${spec} (${timeZone})`,
    last ? `last run ${roughly(now - Date.parse(last))} ago` : "no run yet",
    next && `next run in ${roughly(Date.parse(next) - now)}, ${date(next)}`,
  ];
}

/**
 * @param {Schedule} schedule
 * @param {View} view
 */
function runs(schedule, view) {
  const tones = { Running: "busy", Complete: "good", Failed: "bad" };
  const rows = schedule.runs.slice(view.alone ? 0 : -3).reverse().map((run) => el(`li.${tones[run.state]}`,
    el("span.dim", date(run.started)), el("span", run.name), el("span.state", run.state),
    el("span.dim", run.ended ? `took ${roughly(Date.parse(run.ended) - Date.parse(run.started))}` : `${roughly(view.now - Date.parse(run.started))} so far`)));
  return rows.length > 0 && el("ul.rows.runs", ...rows);
}

/**
 * Lists the pods that need a look first, and folds those that have finished.
 * @param {Group} group
 * @param {View} view
 */
function members(group, view) {
  const { ref, workload, pods } = group;
  const old = new Set(workload?.pods?.filter((pod) => pod.old).map((pod) => pod.uid));
  /** @param {import("./pods.js").Pod} pod */
  const card = (pod) => podCard(pod, view, { old: old.has(pod.uid), said: workload?.summary });
  const urgency = ["bad", "busy", "good", "idle"];
  // A cluster's Job has no sentence but those of its pods.
  const folded = !workload && isStuck(group) && pods.every(isFinished) ? [] : pods.filter(isFinished);
  const listed = pods.filter((pod) => !folded.includes(pod));
  // An error in the manifest turns all its pods red, even those that serve.
  listed.sort((a, b) => urgency.indexOf(tone(a)) - urgency.indexOf(tone(b)) || a.ready - b.ready);
  folded.sort((a, b) => Date.parse(b.created) - Date.parse(a.created));
  return pods.length > 0 && el("div.members", ...firstFew(addressOf(ref), listed.map(card), view),
    fold(`${addressOf(ref)}/finished`, count(folded.length, "finished pod"), folded.map(card), view));
}
