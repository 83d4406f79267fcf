// @ts-check
// Spells figures for people.

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 0.0005) return "<1 ms";
  if (seconds < 0.9995) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 9.95) return `${seconds.toFixed(1)} s`;
  if (seconds < 120) return `${Math.round(seconds)} s`;
  if (seconds < 2 * 3600) return `${Math.floor(seconds / 60)} min`;
  if (seconds < 48 * 3600) return `${Math.floor(seconds / 3600)} h`;
  return `${Math.floor(seconds / 86400)} days`;
}

/** @param {number} bytes */
export function size(bytes) {
  const mebibytes = bytes / 2 ** 20;
  if (mebibytes < 0.1) return `${Math.round(bytes / 1024)} KiB`;
  return mebibytes < 1024 ? `${mebibytes.toFixed(1)} MiB` : `${(mebibytes / 1024).toFixed(1)} GiB`;
}

/**
 * @param {number} number
 * @param {string} thing
 */
export function count(number, thing) {
  return `${number} ${thing}${number === 1 ? "" : "s"}`;
}

/** @param {string | number} time */
export function clock(time) {
  return new Date(time).toTimeString().slice(0, 8);
}

/**
 * A span between two moments, in whole units and at least a second.
 * @param {number} milliseconds
 */
export function roughly(milliseconds) {
  return duration(Math.max(milliseconds / 1000, 1)).replace(/\.\d/, "");
}

const calendar = new Intl.DateTimeFormat("en", { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", hourCycle: "h23", timeZoneName: "short" });

/**
 * Names the reader's time zone, as a schedule may have another.
 * @param {string} time
 */
export function date(time) {
  return calendar.format(new Date(time));
}
