// @ts-check
// Keeps the page up to date. It asks only while it is in view, so an agent that nobody watches does nothing for it.

import { el, patchChildren } from "./dom.js";
import { clock, count } from "./format.js";
import { podCard, podID, tone } from "./pods.js";
import { needsHelp, volumeCard } from "./volumes.js";

/**
 * @typedef {import("./pods.js").Pod} Pod
 * @typedef {{name: string, state: string, error?: string, reason?: string, warnings?: string[]}} SourceFile
 * @typedef {{name: string, location: string, state: string, lastGood?: string, error?: string, files?: SourceFile[]}} Source
 * @typedef {{type: string, status: string, message?: string}} Condition
 * @typedef {{metadata: {name: string}, status: {conditions: Condition[], addresses: {address: string}[],
 *   nodeInfo: {osImage: string, architecture: string}}}} KubernetesNode
 * @typedef {{now: string, node: KubernetesNode, checks: {name: string, problem?: string}[], leftovers?: string[],
 *   sources?: Source[], pods: Pod[], storage: {volumes: import("./volumes.js").Volume[], error?: string}}} Overview
 */

// On a node with more pods, the timelines start closed.
const fewPods = 6;

/** @param {Overview} overview */
function nodeSection({ node, checks, leftovers }) {
  const ready = node.status.conditions.some((c) => c.type === "Ready" && c.status === "True");
  const shortages = node.status.conditions.filter((c) => c.type.endsWith("Pressure") && c.status === "True");
  const problems = [
    ...checks.filter((check) => check.problem).map((check) => `${check.name}: ${check.problem}`),
    ...shortages.map((c) => `${c.type}: ${c.message}`),
    ...(leftovers ?? []).map((problem) => `The folder of a removed pod stays: ${problem}`),
  ];
  const facts = [node.status.addresses[0].address, node.status.nodeInfo.osImage, node.status.nodeInfo.architecture];
  return el(`header.${ready ? "good" : "bad"}`,
    el("div.title", el("h1", el("span.dim", "Berth on "), node.metadata.name), el("span.badge", ready ? "Ready" : "Not ready")),
    el("div.facts", ...facts.map((fact) => fact && el("span", fact)),
      ...checks.map((check) => el(`span.check.${check.problem ? "bad" : "good"}`, `${check.name} ${check.problem ? "fails" : "ok"}`))),
    ...problems.map((problem) => el("p.card.bad.sentence", problem)));
}

/** @param {Source} source */
function sourceCard(source) {
  const files = source.files ?? [];
  const notes = files.flatMap((file) => [
    file.error && el("li.bad", el("span.name", "Error: "), file.error),
    file.reason && el("li.idle", el("span.name", "Ignored: "), `${file.name}: ${file.reason}`),
    ...(file.warnings ?? []).map((warning) => el("li.busy", el("span.name", "Warning: "), `${file.name}: ${warning}`)),
  ]).filter(Boolean);
  const failing = files.filter((file) => file.error).length;
  const colour = source.state === "error" || failing > 0 ? "bad" : source.state === "ok" ? "good" : "idle";
  return el(`div.card.source.${colour}`,
    el("div.title", el("span.name", el("span.dim", `${source.name} `), source.location),
      el("span.badge", source.state === "ok" && failing > 0 ? count(failing, "bad file") : source.state)),
    source.error && el("p.sentence", source.error, source.lastGood && ` (last read at ${clock(source.lastGood)})`),
    notes.length > 0 && el("ul.notes", ...notes));
}

class Page {
  /** @type {Overview | undefined} */
  overview;
  /** @type {Map<string, number>} the cores that each pod has used since the answer before */
  cores = new Map();
  /** @type {Map<string, boolean>} the timelines that the reader has opened or closed */
  chosen = new Map();

  /**
   * @param {HTMLElement} main
   * @param {HTMLElement} offline
   */
  constructor(main, offline) {
    this.main = main;
    this.offline = offline;
    main.addEventListener("click", (event) => {
      const card = event.target instanceof Element ? event.target.closest("summary")?.parentElement : null;
      if (!card) return;
      event.preventDefault();
      // Selecting a sentence to copy it ends in a click too.
      if (getSelection()?.isCollapsed === false) return;
      this.chosen.set(card.id, !card.hasAttribute("open"));
      this.draw();
    });
  }

  async follow() {
    for (;;) {
      const began = performance.now();
      await this.refresh();
      const took = performance.now() - began;
      // A second apart, so that a countdown ticks; less often on a node that is slow to answer.
      await new Promise((resolve) => setTimeout(resolve, Math.max(1000 - took, Math.min(3 * took, 5000))));
      while (document.hidden) await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
    }
  }

  async refresh() {
    try {
      const response = await fetch("page/overview", { cache: "no-store", signal: AbortSignal.timeout(5000) });
      if (!response.ok) throw new Error(response.statusText);
      this.accept(await response.json());
    } catch {
      this.offline.textContent = "The agent does not answer." + (this.overview ? ` This is how things stood at ${clock(this.overview.now)}.` : "");
      this.offline.hidden = false;
      return;
    }
    this.offline.hidden = true;
    this.draw();
  }

  /** @param {Overview} next */
  accept(next) {
    const seconds = (Date.parse(next.now) - Date.parse(this.overview?.now ?? next.now)) / 1000;
    const before = new Map(this.overview?.pods.map((pod) => [podID(pod), pod.cpuSeconds]));
    this.cores.clear();
    for (const pod of next.pods) {
      const used = before.get(podID(pod));
      if (used !== undefined && seconds > 0) this.cores.set(podID(pod), Math.max(pod.cpuSeconds - used, 0) / seconds);
    }
    this.overview = next;
  }

  draw() {
    if (!this.overview) return;
    const { node, pods, sources, storage } = this.overview;
    const now = Date.parse(this.overview.now);
    const present = pods.filter((pod) => pod.state !== "Gone");
    const gone = pods.filter((pod) => pod.state === "Gone");
    const stuck = present.filter((pod) => pod.stuck);
    /** @param {Pod} pod */
    const card = (pod) => podCard(pod, {
      now, cores: this.cores.get(podID(pod)),
      open: this.chosen.get(podID(pod)) ?? (pod.state === "Terminating" || tone(pod) !== "idle" && present.length <= fewPods),
    });
    const troubles = stuck.length + storage.volumes.filter(needsHelp).length;
    document.title = `${troubles > 0 ? `(${troubles}) ` : ""}${node.metadata.name} · Berth`;
    patchChildren(this.main, el("main",
      nodeSection(this.overview),
      el("section", el("h2", "Sources"), ...(sources ?? []).map(sourceCard)),
      el("section", el("h2", count(present.length, "pod"), stuck.length > 0 && el("span.dim", `, ${stuck.length} in need of help`)),
        present.length === 0 && el("p.dim", "There are none. Put a manifest in a source, and it shows here."),
        ...stuck.map(card), ...present.filter((pod) => !pod.stuck).map(card),
        present.length > 0 && el("p.dim.legend", "Long gaps are drawn shorter, so that short steps show.")),
      (storage.volumes.length > 0 || !!storage.error) && el("section", el("h2", count(storage.volumes.length, "volume")),
        storage.error && el("p.card.bad.sentence", storage.error), ...storage.volumes.map((volume) => volumeCard(volume, now))),
      gone.length > 0 && el("section", el("h2", "Lately removed"), ...gone.map(card))));
  }
}

const main = document.querySelector("main");
const offline = document.getElementById("offline");
if (main && offline) new Page(main, offline).follow();
