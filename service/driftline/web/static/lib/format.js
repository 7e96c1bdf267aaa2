// Numbers and times as people read them. Times are in the browser's zone.

import { now } from "./report.js";

export const NONE = "–";
const digits = (options) => new Intl.NumberFormat("en-US", options).format;
const whole = digits({ maximumFractionDigits: 0 });
const small = digits({ maximumSignificantDigits: 3 });
const large = digits({ notation: "compact", maximumSignificantDigits: 3 });
const minus = (text) => text.replace(/^-/, "−");

export function number(value) {
  if (value == null) return NONE;
  const size = Math.abs(value);
  if (size >= 1e15 || (size > 0 && size < 1e-4)) return minus(value.toExponential(2));
  return minus(size >= 1e6 ? large(value) : size >= 100 ? whole(value) : small(value || 0));
}

export function percent(share) {
  if (share == null) return NONE;
  return share > 0 && share < 0.0005 ? "<0.1%" : minus(`${+(100 * share).toFixed(1) || 0}%`);
}

export const signed = (value, format = number) => (value > 0 ? "+" : "") + format(value);
export const points = (share) => (share == null ? NONE : `${signed(+(100 * share).toFixed(1) || 0)} pts`);
export const naturally = new Intl.Collator("en", { numeric: true }).compare;
export const counted = (count, noun, nouns = `${noun}s`) => `${whole(count)} ${count === 1 ? noun : nouns}`;
export const sentence = (text) => text.replace(/^[a-z]+(?=[ :,;]|$)/, (word) => word[0].toUpperCase() + word.slice(1));

/** A value from a row, unrounded as far as it fits. */
export function cell(value) {
  if (value == null) return NONE;
  return typeof value === "number" ? String(+value.toPrecision(Number.isInteger(value) ? 21 : 6)) : String(value);
}

const clock = (options) => new Intl.DateTimeFormat("en-GB", options);
const hours = clock({ hour: "2-digit", minute: "2-digit" });
const days = clock({ day: "numeric", month: "short" });
const years = clock({ day: "numeric", month: "short", year: "numeric" });
const zones = new Intl.DateTimeFormat(undefined, { timeZoneName: "short" });

export const hour = (time) => hours.format(new Date(time));
export const day = (time) =>
  (Math.abs(Date.now() - new Date(time)) < 300 * 864e5 ? days : years).format(new Date(time));
export const moment = (time) => `${day(time)}, ${hour(time)}`;
export const zone = (time) => zones.formatToParts(new Date(time)).find((part) => part.type === "timeZoneName").value;
export const zoned = (time) => `${moment(time)} ${zone(time)}`;

/** As a clock on the wall would show it, with no zone: what charts and date inputs take. */
export function wallClock(time) {
  const date = new Date(time);
  return new Date(date - 60_000 * date.getTimezoneOffset()).toISOString().slice(0, 19);
}

export const instant = (time) => new Date(time).toISOString().replace(/\.\d+Z/, "Z");

export function duration(milliseconds) {
  const minutes = Math.round(Math.max(milliseconds, 0) / 60_000);
  if (minutes < 60) return minutes ? `${minutes} min` : "under a minute";
  if (minutes < 360 && minutes % 60) return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
  return minutes < 2880 ? `${Math.round(minutes / 60)} h` : `${Math.round(minutes / 1440)} days`;
}

export const since = (time) => duration(now() - new Date(time));
export const ago = (time) => (now() - new Date(time) < 60_000 ? "just now" : `${since(time)} ago`);
