// @ts-check
// Draws a Service and its addresses.

import { addressOf } from "./address.js";
import { el, facts, link } from "./dom.js";
import { count } from "./format.js";
import { itemCard, itemState, podLinks } from "./items.js";

/**
 * @typedef {{name?: string, protocol: string, port: number, published?: string[]}} Port
 * @typedef {import("./items.js").Item & {type: string, dnsName: string, clusterIP?: string, ports: Port[], pods: import("./items.js").Member[]}} Service
 */

/**
 * A Service does not say what it speaks, so the port's name and number decide.
 * @param {Port} port
 */
function scheme({ name = "", protocol, port }) {
  if (protocol !== "TCP") return undefined;
  if (/^https(-|$)/.test(name) || port === 443 || port === 8443) return "https";
  return /^(http|web)(-|$)/.test(name) || port === 80 || port === 8080 ? "http" : undefined;
}

/**
 * Only an IP address with a port becomes a link.
 * @param {Port} port
 * @param {string} address
 */
function published(port, address) {
  const linked = scheme(port) && /^([\d.]+|\[[\da-f:.]+\]):\d+$/i.test(address);
  return linked ? link(`${scheme(port)}://${address}/`, address) : el("span", address);
}

/** @param {Port} port */
function portRow(port) {
  return el("li", el("span", el("span.dim", "port "), `${port.port}/${port.protocol}`, port.name && el("span.dim", ` ${port.name}`)),
    port.published && el("span.dim", "published at"), ...(port.published ?? []).map((address) => published(port, address)));
}

/**
 * @param {Service} service
 * @param {import("./main.js").View} view
 */
export function serviceCard(service, view) {
  // A refused one has none of the addresses that it asks for.
  if (!service.created) return itemCard(service, view, { style: "service" });
  const headless = service.clusterIP === "None";
  const pods = service.pods.map(({ name }) => ({ namespace: service.namespace, name }));
  return itemCard(service, view, {
    style: "service",
    state: itemState(service, headless ? "Headless" : service.type),
    explain: pods.length === 0,
    facts: [
      service.dnsName,
      !headless && service.clusterIP && `cluster IP ${service.clusterIP}`,
      pods.length > 0 && count(service.pods.filter((pod) => pod.ready).length, "ready pod"),
    ],
    figure: service.ports.length > 0 && el("ul.rows", ...service.ports.map(portRow)),
  }, view.alone && facts(...podLinks(addressOf(service), pods, view)));
}
