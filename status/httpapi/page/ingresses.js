// @ts-check
// Draws an Ingress, with its routes and its certificates.

import { el, link } from "./dom.js";
import { count, roughly } from "./format.js";
import { itemCard, itemState } from "./items.js";

/**
 * @typedef {{host: string, path?: string, match: string, tls?: boolean, service: string, port: string, served: boolean, endpoints: string[], failure?: string}} Route
 * @typedef {{secret: string, names?: string[], expires: string, acme?: boolean}} Certificate
 * @typedef {import("./items.js").Item & {cluster?: boolean, routes: Route[], certificates: Certificate[], moreProblems?: string[]}} Ingress
 * @typedef {import("./main.js").View} View
 */

// A card among others shows no more routes than these.
const fewRoutes = 5;

/**
 * Only a plain host name with a plain path becomes a link.
 * @param {Route} route
 */
function address({ host, path = "", tls, served }) {
  const text = `${tls ? "https" : "http"}://${host}${path}`;
  return served && /^[a-z\d.-]+$/.test(host) && /^(\/[\w./-]*)?$/.test(path) ? link(text, text) : el("span", text);
}

/** @param {Route} route */
function routeRow(route) {
  const backend = route.served ? count(route.endpoints.length, "ready backend") : "not served";
  const tone = !route.served || route.failure ? "bad" : route.endpoints.length === 0 ? "busy" : "good";
  return el(`li.${tone}`, address(route), el("span.dim", route.match), el("span", `${route.service}:${route.port}`), el("span.state", backend));
}

/**
 * @param {Certificate} certificate
 * @param {View} view
 */
function certificateRow({ secret, names = [], expires, acme }, view) {
  const left = Date.parse(expires) - view.now;
  return el(`li.${left > 0 ? "good" : "bad"}`, el("span", el("span.dim", "certificate "), secret), el("span.dim", names?.join(", ")),
    el("span.state", left > 0 ? `expires in ${roughly(left)}` : `expired ${roughly(-left)} ago`), acme && el("span.dim", "renewed by ACME"));
}

/**
 * @param {Ingress} ingress
 * @param {View} view
 */
export function ingressCard(ingress, view) {
  const routes = view.alone ? ingress.routes : ingress.routes.slice(0, fewRoutes);
  const hidden = ingress.routes.length - routes.length;
  return itemCard(ingress, view, {
    style: "ingress",
    state: itemState(ingress, "Serving"),
    facts: [ingress.cluster && "of the cluster"],
    figure: routes.length > 0 && el("ul.rows", ...routes.map(routeRow), hidden > 0 && el("li.dim", `and ${hidden} more`),
      ...ingress.certificates.map((certificate) => certificateRow(certificate, view))),
  }, ...(ingress.moreProblems ?? []).map((problem) => el("p.sentence", `Also, ${problem}.`)));
}
