// @ts-check
// Says how the node itself is doing.

import { el, facts } from "./dom.js";
import { count } from "./format.js";
import { isGone } from "./pods.js";

/**
 * @typedef {{type: string, status: string, message?: string}} Condition
 * @typedef {{metadata: {name: string}, status: {conditions: Condition[], addresses: {address: string}[],
 *   nodeInfo: {osImage: string, architecture: string}}}} KubernetesNode
 * @typedef {import("./main.js").Overview} Overview
 */

/** @param {Overview} overview */
export function nodeProblems({ node, checks, leftovers }) {
  const shortages = node.status.conditions.filter((c) => c.type.endsWith("Pressure") && c.status === "True");
  return [
    ...checks.filter((check) => check.problem).map((check) => `${check.name}: ${check.problem}`),
    ...shortages.map((c) => `${c.type}: ${c.message}`),
    ...(leftovers ?? []).map((problem) => `The folder of a removed pod stays: ${problem}`),
  ];
}

/** @param {Overview} overview */
export function header(overview) {
  const { node, ready, pods } = overview;
  // A source that works has its own card to say so.
  const checks = overview.checks.filter((check) => check.problem || !check.name.startsWith("source-"));
  return el(`header.${ready ? "good" : "bad"}`,
    el("div.title", el("h1", el("span.dim", "Berth on "), node.metadata.name), el("span.badge", ready ? "Ready" : "Not ready")),
    facts(node.status.addresses[0].address, node.status.nodeInfo.osImage, node.status.nodeInfo.architecture,
      count(pods.filter((pod) => !isGone(pod)).length, "pod"),
      ...checks.map((check) => el(`span.check.${check.problem ? "bad" : "good"}`, `${check.name} ${check.problem ? "fails" : "ok"}`))),
    ...nodeProblems(overview).map((problem) => el("p.card.bad.sentence", problem)));
}
