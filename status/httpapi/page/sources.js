// @ts-check
// Draws a source, and what is wrong with its files or left out of them.

import { el, keyed } from "./dom.js";
import { clock, count } from "./format.js";

/**
 * @typedef {{name: string, state: string, error?: string, reason?: string, ignored?: string[], warnings?: string[]}} SourceFile
 * @typedef {{name: string, location: string, state: string, lastGood?: string, error?: string, files?: SourceFile[]}} Source
 */

/**
 * Leaves out those that only repeat the error of their source.
 * @param {Source} source
 */
export function badFiles(source) {
  return (source.files ?? []).filter((file) => file.error && file.error !== source.error);
}

/** @param {Source} source */
export function sourceCard(source) {
  const bad = badFiles(source);
  const notes = (source.files ?? []).flatMap((file) => [
    ...(file.warnings ?? []).map((warning) => el("li.busy", el("span.name", "Warning: "), `${file.name}: ${warning}`)),
    file.reason && el("li.idle", el("span.name", "Ignored: "), `${file.name}: ${file.reason}`),
    ...(file.ignored ?? []).map((object) => el("li.dim", `${file.name}: ${object}`)),
  ]).filter(Boolean);
  notes.unshift(...bad.map((file) => el("li.bad", el("span.name", "Error: "), file.error)));
  const colour = source.state === "error" || bad.length > 0 ? "bad" : source.state === "ok" ? "good" : "idle";
  return keyed(`source-${source.name}`, el(`div.card.source.${colour}`,
    el("div.title", el("span.name", el("span.dim", `${source.name} `), source.location),
      el("span.badge", source.state === "ok" && bad.length > 0 ? count(bad.length, "bad file") : source.state)),
    source.error && el("p.sentence", source.error, source.lastGood && ` (last read at ${clock(source.lastGood)})`),
    notes.length > 0 && el("ul.notes", ...notes)));
}
