// Numbers and times as people read them. Times are in the browser's zone, but a date stays the date that it is.

import { now } from "./report.js";

export const NONE = "–";
const digits = (options) => new Intl.NumberFormat("en-US", options).format;
const whole = digits({ maximumFractionDigits: 0 });
const minus = (text) => text.replace(/^-/, "−");
const MOST_MORE_DIGITS = 9;

/** Each of these makes a format that has so many `more` digits than usual. */
function numberWith(more) {
  const significant = { maximumSignificantDigits: 3 + more };
  const small = digits({ ...significant, maximumFractionDigits: 0, roundingPriority: "morePrecision" });
  const large = more > 2 ? small : digits({ ...significant, notation: "compact" });
  return (value) => {
    if (value == null) return NONE;
    const size = Math.abs(value);
    if (size >= 1e15 || (size > 0 && size < 1e-4)) return minus(value.toExponential(2 + more));
    return minus(size >= 1e6 ? large(value) : small(value || 0));
  };
}

/** Only all is 100%, and only none is 0%. */
const percentWith = (more) => (share) => {
  if (share == null) return NONE;
  const edge = Math.min(Math.abs(share), Math.abs(1 - share));
  const decimals = Math.max(1 + more, edge > 1e-9 ? -Math.floor(Math.log10(edge)) - 2 : 0);
  return minus(`${+(100 * share).toFixed(decimals) || 0}%`);
};

const pointsWith = (more) => (share) =>
  share == null ? NONE : `${share > 0 ? "+" : ""}${percentWith(more)(share).slice(0, -1)} pts`;

const MAKERS = new Map([numberWith, percentWith, pointsWith].map((make) => [make(0), make]));
export const [number, percent, points] = MAKERS.keys();
export const isShare = (format) => format === percent || format === points;

/** `number`, `percent` or `points`, with as many digits as it takes for these values to read as different. */
export function precise(format, values) {
  const distinct = [...new Set(values.filter((value) => value != null).map((value) => +value.toPrecision(12)))];
  for (let more = 0; MAKERS.has(format) && more <= MOST_MORE_DIGITS; more++) {
    const finer = more ? MAKERS.get(format)(more) : format;
    if (new Set(distinct.map(finer)).size === distinct.length) return finer;
  }
  return format;
}

export const signed = (value, format = number) => (value > 0 ? "+" : "") + format(value);
export const naturally = new Intl.Collator("en", { numeric: true }).compare;
export const counted = (count, noun, nouns = `${noun}s`) => `${whole(count)} ${count === 1 ? noun : nouns}`;
export const sentence = (text) => text.replace(/^[a-z]+(?=[ :,;]|$)/, (word) => word[0].toUpperCase() + word.slice(1));

/** A value from a row, as it was sent. Digits past the fifteenth are only the error of binary fractions. */
export function cell(value) {
  if (value == null) return NONE;
  return String(typeof value === "number" && !Number.isInteger(value) ? +value.toPrecision(15) : value);
}

/** A figure as it was sent, with its thousands set apart. */
export const exact = (value) =>
  value && Math.abs(value) < 1e15 && Math.abs(value) >= 1e-4 ? minus(unrounded(value)) : minus(cell(value));
const unrounded = digits({ maximumSignificantDigits: 15 });

/** Gives a function of a time and a time zone, which is by default the browser's. */
function clock(options, locale = "en-GB") {
  const made = new Map();
  return (time, timeZone) => {
    if (!made.has(timeZone))
      made.set(timeZone, new Intl.DateTimeFormat(locale, { ...options, timeZone: timeZone ?? undefined }));
    return made.get(timeZone).formatToParts(new Date(time));
  };
}
const text = (parts) => parts.map((part) => part.value).join("");
const hours = clock({ hour: "2-digit", minute: "2-digit" });
const days = clock({ day: "numeric", month: "short" });
const years = clock({ day: "numeric", month: "short", year: "numeric" });
const zones = clock({ timeZoneName: "short" }, navigator.language);
const sortable = clock({ dateStyle: "short", timeStyle: "medium" }, "sv-SE");

export const hour = (time, timeZone) => text(hours(time, timeZone));
export const day = (time, timeZone) =>
  text((Math.abs(Date.now() - new Date(time)) < 300 * 864e5 ? days : years)(time, timeZone));
export const zone = (time, timeZone) => zones(time, timeZone).find((part) => part.type === "timeZoneName").value;

/** As a clock on the wall would show it, with no zone: what charts and date inputs take. */
export function wallClock(time, timeZone) {
  if (timeZone) return text(sortable(time, timeZone)).replace(" ", "T");
  const date = new Date(time);
  return new Date(date - 60_000 * date.getTimezoneOffset()).toISOString().slice(0, 19);
}

/** The other way round. The second pass is for a clock that changed in between. */
export function fromWallClock(wall, timeZone) {
  if (!timeZone) return instant(wall);
  const asUtc = Date.parse(`${wall}Z`);
  const corrected = (guess) => guess + asUtc - Date.parse(`${wallClock(guess, timeZone)}Z`);
  return instant(corrected(corrected(asUtc)));
}

/** The models and KPIs whose times are dates, each with the zone that they are dates in. */
export const dateZones = { models: {}, kpis: {} };

/** The date that this time stands for, if it is one. `of` is an alert, an incident, `{ model }` or `{ kpi }`. */
function dateOf(time, of) {
  const named = of?.model != null ? { models: [of.model] } : { kpis: [of?.kpi ?? of?.subject] };
  const sources = Object.entries(of?.models ? { models: of.models, kpis: of.kpis } : named);
  const found = sources
    .flatMap(([kind, names]) => names.filter((name) => name != null).map((name) => dateZones[kind][name]))
    .find((timeZone) => typeof timeZone === "string" && wallClock(time, timeZone).endsWith("T00:00:00"));
  return found && day(time, found);
}

/** Give these what the time is `of`, so that a date is not turned into the evening before. */
export const moment = (time, of) => dateOf(time, of) ?? `${day(time)}, ${hour(time)}`;
export const zoned = (time, of) => dateOf(time, of) ?? `${moment(time)} ${zone(time)}`;

export const instant = (time) => new Date(time).toISOString().replace(/\.\d+Z/, "Z");

export function duration(milliseconds) {
  const minutes = Math.round(Math.max(milliseconds, 0) / 60_000);
  if (minutes < 60) return minutes ? `${minutes} min` : "under a minute";
  if (minutes < 360 && minutes % 60) return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
  return minutes < 2880 ? `${Math.round(minutes / 60)} h` : `${Math.round(minutes / 1440)} days`;
}

export const since = (time) => duration(now() - new Date(time));
export const ago = (time) => (now() - new Date(time) < 60_000 ? "just now" : `${since(time)} ago`);
