// Addresses. They are relative to wherever the scripts came from, so a proxy may put any prefix before them.

import { report } from "./report.js";

export const root = report ? "#/" : new URL("../../../", import.meta.url).pathname;

export function search(query) {
  const pairs = Object.entries(query).flatMap(([key, value]) => [value ?? []].flat().map((each) => [key, each]));
  return pairs.length ? `?${new URLSearchParams(pairs)}`.replaceAll("%3A", ":") : "";
}

/** The present page: its path after the root, its query and its anchor. */
export function here() {
  const url = report ? new URL(location.hash.slice(1) || "/", "http://report") : location;
  const query = Object.fromEntries(new URLSearchParams(url.search));
  return { path: url.pathname.slice(report ? 1 : root.length), query, anchor: url.hash.slice(1) };
}

/** Of an address that has both, the dates count. */
export function range() {
  const { from, to, last } = here().query;
  return Object.fromEntries(Object.entries(from || to ? { from, to } : { last }).filter(([, value]) => value));
}

export const link = (path, query = {}) => root + path + search(query);
export const changed = (query) => link(here().path, { ...here().query, ...query });
export const withRange = (chosen) => changed({ from: null, to: null, last: null, ...chosen });

export const modelLink = (name, query = {}) => link(`models/${encodeURIComponent(name)}`, { ...range(), ...query });
export const reviewLink = (name) => link(`models/${encodeURIComponent(name)}/review`, range());
export const incidentLink = (id, query) => link(`incidents/${encodeURIComponent(id)}`, query);
export const alertLink = (id) => link(`alerts/${encodeURIComponent(id)}`);
export const runbookLink = (check) => `${link("runbook")}#${check}`;

export function kpiLink(name) {
  // Some proxies decode %2F, so a slash stays a slash unless the browser would tidy the path that results.
  const parts = name.split("/").some((part) => /^\.{0,2}$/.test(part)) ? [name] : name.split("/");
  return link(`kpis/${parts.map(encodeURIComponent).join("/")}`, range());
}

/** `stay` keeps the scroll position, for a change within a page. */
export function go(address, { replace = false, stay = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", address);
  dispatchEvent(new CustomEvent("moved", { detail: { stay } }));
}

export const setQuery = (query) => go(changed(query), { stay: true });
export const refresh = () => dispatchEvent(new CustomEvent("moved", { detail: { stay: true } }));

/** Which of these names the address chooses with this query parameter. By default, the first. */
export const picked = (parameter, names) => names.find((name) => name === here().query[parameter]) ?? names[0];
