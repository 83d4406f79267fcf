// @ts-check
// Gives each object an address in the URL's fragment, so that it can be shared and survives a reload.

import { el, link } from "./dom.js";

/** @typedef {{kind: string, namespace?: string, name: string, cluster?: boolean}} Ref cluster tells a cluster's workload from a local one of its name */

export const home = "#/";

/** @param {Ref} ref */
export function addressOf({ kind, namespace, name, cluster }) {
  const parts = [cluster ? "cluster" : "", kind.toLowerCase(), namespace ?? "", name];
  return home + parts.filter(Boolean).map(encodeURIComponent).join("/");
}

/** The address that the reader is at. Any other kind of fragment leads home. */
export function currentAddress() {
  const address = location.hash.replace(/\/+$/, "");
  return address.startsWith(home) ? address : home;
}

/**
 * Words an address, also one that has no object.
 * @param {string} address
 */
export function spell(address) {
  return address.slice(home.length).replace(/^(cluster\/)?([^/]*)\//, (_, cluster, kind) => `${cluster ? "cluster " : ""}${kind} `);
}

/** @param {Ref} ref */
export function nameLink(ref) {
  return el("span.name", link(addressOf(ref), ref.namespace && el("span.dim", `${ref.namespace}/`), ref.name));
}
