// @ts-check
// Draws a pod and its timeline.

import { el } from "./dom.js";
import { clock, count, duration, size } from "./format.js";

/**
 * @typedef {{step: string, container?: string, restarts?: number, began: string, seconds: number,
 *   outcome: string, detail?: string, retries?: number}} Step
 * @typedef {{summary: string, namespace: string, name: string, uid: string, source: string, state: string, waits: boolean, stuck: boolean,
 *   ready: number, containers: number, restarts: number, ip?: string, created: string, killAt?: string,
 *   cpuSeconds: number, memoryBytes: number, timeline: Step[], dropped?: number}} Pod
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

/**
 * A static pod that is put back has the UID that it had before.
 * @param {Pod} pod
 */
export function podID(pod) {
  return pod.state === "Gone" ? `gone-${pod.uid}-${pod.timeline.at(-1)?.began}` : `pod-${pod.uid}`;
}

/**
 * @param {Pod} pod
 * @param {{now: number, open: boolean, cores?: number}} view now is by the node's clock
 */
export function podCard(pod, { now, open, cores }) {
  const facts = pod.state === "Gone" ? [] : [
    `${pod.ready}/${pod.containers} ready`,
    pod.restarts > 0 && count(pod.restarts, "restart"),
    pod.memoryBytes > 0 && cores !== undefined && `${(cores * 100).toFixed(1)}% CPU`,
    pod.memoryBytes > 0 && size(pod.memoryBytes),
    pod.ip,
    `${duration(Math.max((now - Date.parse(pod.created)) / 1000, 1)).replace(/\.\d/, "")} old`,
  ];
  const left = pod.killAt && Math.max(Math.ceil((Date.parse(pod.killAt) - now) / 1000), 0);
  const card = el(`details.card.pod.${tone(pod)}`,
    el("summary",
      el("span.title", el("span.name", el("span.dim", `${pod.namespace}/`), pod.name), el("span.badge", pod.state),
        typeof left === "number" && el("span.countdown", `killed in ${left} s`)),
      el("span.facts", ...facts.map((fact) => fact && el("span", fact))),
      pod.waits && el("span.sentence", pod.summary)),
    open && timeline(pod));
  card.id = podID(pod);
  card.toggleAttribute("open", open);
  return card;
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
  const ends = pod.timeline.map((step) => [Date.parse(step.began), Date.parse(step.began) + Math.round(step.seconds * 1000)]);
  const place = scale(ends.flat());
  const rows = pod.timeline.map((step, i) => {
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
