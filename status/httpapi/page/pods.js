// @ts-check
// Draws a pod and its timeline.

import { nameLink } from "./address.js";
import { el, facts } from "./dom.js";
import { disclosure } from "./folds.js";
import { clock, count, duration, roughly, size } from "./format.js";

/**
 * @typedef {import("./main.js").View} View
 * @typedef {{step: string, container?: string, restarts?: number, began: string, seconds: number,
 *   outcome: string, detail?: string, retries?: number}} Step
 * @typedef {{summary: string, namespace: string, name: string, uid: string, source: string, state: string, waits: boolean, stuck: boolean,
 *   ready: number, containers: number, restarts: number, ip?: string, created: string, killAt?: string,
 *   owner?: {kind: string, name: string}, cpuSeconds: number, memoryBytes: number, timeline: Step[] | null, dropped?: number}} Pod
 */

/**
 * @param {Pod} pod
 * @returns {"bad" | "busy" | "good" | "idle"}
 */
export function tone(pod) {
  if (pod.stuck) return "bad";
  if (pod.waits) return "busy";
  return pod.state === "Running" ? "good" : "idle";
}

/** @param {Pod} pod */
export function isGone(pod) {
  return pod.state === "Gone";
}

/** @param {Pod} pod */
export function isFinished(pod) {
  return ["Succeeded", "Failed", "Evicted", "DeadlineExceeded", "Terminated"].includes(pod.state);
}

/** @param {Pod} pod */
export function podID(pod) {
  return `pod-${pod.uid}`;
}

/**
 * @param {Pod} pod
 * @param {View} view
 * @param {{open?: boolean, old?: boolean, said?: string}} [options] open holds until the reader chooses; said is the sentence of its workload
 */
export function podCard(pod, view, { open = false, old = false, said = "" } = {}) {
  const cores = view.cores.get(pod.uid);
  const left = pod.killAt && Math.max(Math.ceil((Date.parse(pod.killAt) - view.now) / 1000), 0);
  // A workload quotes a pod without the capital and the full stop.
  const unsaid = pod.summary.split(/(?<=\.) (?=[A-Z])/).filter((sentence) => !said.includes(sentence.slice(1, -1))).join(" ");
  return disclosure(podID(pod), `details.card.pod.${tone(pod)}`, view.chosen.get(podID(pod)) ?? open,
    el("summary",
      el("span.title", nameLink({ kind: "Pod", namespace: pod.namespace, name: pod.name }), el("span.badge", pod.state),
        old && el("span.badge.idle", "old version"), typeof left === "number" && el("span.countdown", `killed in ${left} s`)),
      !isGone(pod) && facts(
        `${pod.ready}/${pod.containers} ready`,
        pod.restarts > 0 && count(pod.restarts, "restart"),
        pod.memoryBytes > 0 && cores !== undefined && `${(cores * 100).toFixed(1)}% CPU`,
        pod.memoryBytes > 0 && size(pod.memoryBytes),
        pod.ip,
        `${roughly(view.now - Date.parse(pod.created))} old`),
      pod.waits && unsaid && el("span.sentence", unsaid)),
    () => [timeline(pod)]);
}

/**
 * Places moments between 0 and 1. A gap gets the logarithm of its length, so a start of 100 ms shows beside a run of days.
 * @param {number[]} moments in milliseconds
 * @returns {Map<number, number>}
 */
function scale(moments) {
  const sorted = [...new Set(moments)].sort((a, b) => a - b);
  let length = 0;
  const places = sorted.map((moment, i) => (length += i === 0 ? 0 : Math.log1p((moment - sorted[i - 1]) / 10)));
  return new Map(sorted.map((moment, i) => [moment, places[i] / (length || 1)]));
}

/** @param {Pod} pod */
function timeline(pod) {
  const steps = pod.timeline ?? [];
  const ends = steps.map((step) => [Date.parse(step.began), Date.parse(step.began) + Math.round(step.seconds * 1000)]);
  const place = scale(ends.flat());
  const rows = steps.map((step, i) => {
    const [from, to] = ends[i].map((moment) => 100 * (place.get(moment) ?? 0));
    const bar = el("span.bar");
    bar.style.left = `${from.toFixed(1)}%`;
    bar.style.width = `${(to - from).toFixed(1)}%`;
    const who = [step.container, step.restarts && `#${step.restarts + 1}`].filter(Boolean).join(" ");
    // Colour alone must not carry the outcome.
    const outcome = step.outcome === "underWay" ? "so far" : step.outcome === "done" ? "" : step.outcome;
    const detail = [step.retries && `try ${step.retries + 1}`, step.detail].filter(Boolean).join(": ");
    return el(`li.step.${step.outcome}${step.step === "run" ? ".run" : ""}`,
      el("span.when", clock(step.began)),
      el("span.what", step.step, who && el("span.dim", ` ${who}`)),
      el("span.track", bar),
      el("span.took", step.seconds > 0 && duration(step.seconds), outcome && el("span.outcome", ` ${outcome}`)),
      detail && el(detail.length > 45 ? "span.detail.long" : "span.detail", detail));
  });
  return el("div.timeline", el("ol", ...rows), !!pod.dropped && el("p.dim", `${count(pod.dropped, "step")} in between no longer kept.`));
}
