// @ts-check
// Keeps the page up to date, and follows what the reader does.

import { currentAddress, home, spell } from "./address.js";
import { patchChildren } from "./dom.js";
import { clock } from "./format.js";
import { layout, troubles } from "./layout.js";

/**
 * @typedef {{now: string, node: import("./health.js").KubernetesNode, ready: boolean, checks: {name: string, problem?: string}[],
 *   leftovers?: string[], sources?: import("./sources.js").Source[], pods: import("./pods.js").Pod[],
 *   workloads: import("./workloads.js").Workload[], services: import("./services.js").Service[], claims: import("./volumes.js").Claim[],
 *   ingresses: import("./ingresses.js").Ingress[], clusterIngresses: import("./ingresses.js").Ingress[],
 *   others: import("./items.js").Item[], storage: {volumes: import("./volumes.js").Volume[], error?: string}}} Overview
 *
 * @typedef {object} View what a card needs besides its object
 * @property {number} now by the node's clock
 * @property {boolean} alone whether the page shows one object, and so has room for all of it
 * @property {Map<string, number>} cores what each pod has used since the answer before, by UID
 * @property {Map<string, boolean>} chosen what the reader has opened or closed, by ID
 * @property {Set<string>} focused the IDs of the elements that hold the focus
 */

// A tab out of view shows only its title, so it seldom asks.
const hiddenPause = 30_000;

class Page {
  /** @type {Overview | undefined} */
  overview;
  /** @type {View["cores"]} */
  cores = new Map();
  /** @type {View["chosen"]} for the whole node */
  chosen = new Map();
  /** @type {View["chosen"]} for the object that is shown alone */
  chosenAlone = new Map();
  address = currentAddress();
  homeScroll = 0;

  /**
   * @param {HTMLElement} main
   * @param {HTMLElement} offline
   */
  constructor(main, offline) {
    this.main = main;
    this.offline = offline;
    main.addEventListener("click", (event) => this.toggle(event));
    // The browser would scroll before the page has its length back.
    history.scrollRestoration = "manual";
    addEventListener("hashchange", () => this.navigate());
  }

  get choices() {
    return this.address === home ? this.chosen : this.chosenAlone;
  }

  /** @param {MouseEvent} event */
  toggle(event) {
    if (!(event.target instanceof Element) || event.target.closest("a")) return;
    const details = event.target.closest("summary")?.parentElement;
    if (!details) return;
    event.preventDefault();
    // Selecting a sentence to copy it ends in a click too.
    if (event.detail > 0 && getSelection()?.isCollapsed === false) return;
    // Safari leaves the focus where it was, and a fold that holds it stays open.
    details.querySelector("summary")?.focus({ preventScroll: true });
    this.choices.set(details.id, !details.hasAttribute("open"));
    this.draw();
  }

  navigate() {
    if (this.address === home) this.homeScroll = scrollY;
    this.address = currentAddress();
    this.chosenAlone.clear();
    this.draw();
    scrollTo(0, this.address === home ? this.homeScroll : 0);
    if (document.activeElement === document.body) this.main.querySelector("a")?.focus({ preventScroll: true });
  }

  async follow() {
    for (;;) {
      const began = performance.now();
      await this.refresh();
      const took = performance.now() - began;
      // A second apart, so that a countdown ticks; less often on a node that is slow to answer.
      await pause(document.hidden ? hiddenPause : Math.max(1000 - took, Math.min(3 * took, 5000)));
    }
  }

  async refresh() {
    try {
      const signal = AbortSignal.timeout(5000);
      const ask = () => fetch("page/overview", { cache: "no-store", signal });
      // One request that the browser has dropped is no outage.
      const response = await ask().catch(ask);
      if (!response.ok) throw new Error(response.statusText);
      this.accept(await response.json());
      this.offline.hidden = true;
    } catch {
      this.offline.textContent = "The agent does not answer." + (this.overview ? ` This is how things stood at ${clock(this.overview.now)}.` : "");
      this.offline.hidden = false;
    }
    this.draw();
  }

  /** @param {Overview} next */
  accept(next) {
    const seconds = (Date.parse(next.now) - Date.parse(this.overview?.now ?? next.now)) / 1000;
    const before = new Map(this.overview?.pods.map((pod) => [pod.uid, pod.cpuSeconds]));
    this.cores.clear();
    for (const pod of next.pods) {
      const used = before.get(pod.uid);
      if (used !== undefined && seconds > 0) this.cores.set(pod.uid, Math.max(pod.cpuSeconds - used, 0) / seconds);
    }
    this.overview = next;
  }

  /** The trouble comes first, as a narrow tab cuts the rest off. */
  title() {
    const { overview, address } = this;
    const names = [address !== home && spell(address), overview?.node.metadata.name, "Berth"].filter(Boolean).join(" · ");
    if (!this.offline.hidden) return `(!) No answer · ${names}`;
    const count = overview ? troubles(overview) : 0;
    return `${count > 0 ? `(${count}) ` : ""}${overview?.ready === false ? "Not ready · " : ""}${names}`;
  }

  draw() {
    document.title = this.title();
    if (!this.overview) return;
    const focused = new Set();
    for (let element = document.activeElement; element; element = element.parentElement) {
      if (element.id) focused.add(element.id);
    }
    const view = { now: Date.parse(this.overview.now), alone: this.address !== home, cores: this.cores, chosen: this.choices, focused };
    patchChildren(this.main, layout(this.overview, this.address, view));
  }
}

/**
 * Ends early when the tab comes into view or leaves it.
 * @param {number} milliseconds
 */
function pause(milliseconds) {
  return new Promise((resolve) => {
    const end = () => {
      clearTimeout(timer);
      document.removeEventListener("visibilitychange", end);
      resolve(undefined);
    };
    const timer = setTimeout(end, milliseconds);
    document.addEventListener("visibilitychange", end);
  });
}

const main = document.querySelector("main");
const offline = document.getElementById("offline");
if (main && offline) new Page(main, offline).follow();
