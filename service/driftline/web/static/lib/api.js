// The HTTP API. A path is given as its parts after /v1, so that names are always encoded.

import { refresh, root, search } from "./links.js";
import { parse, recorded, report } from "./report.js";

export class Problem extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

// Several installs may share one origin, each behind its own prefix.
const KEY = `driftline-token ${root}`;
const SIGNED_OUT = `driftline-sign-outs ${root}`;
const lastSignOut = () => localStorage.getItem(SIGNED_OUT) ?? "0";
export const session = { me: null, token: null };
export const mayOperate = () => ["operator", "admin"].includes(session.me?.role);

/** Whether the token is for some models only, so that KPIs, other models and shared events are hidden from it. */
export const seesPart = () => session.me?.models != null;

export function keepToken(token, lasting = false) {
  for (const storage of [sessionStorage, localStorage]) storage.removeItem(KEY);
  if (token) (lasting ? localStorage : sessionStorage).setItem(KEY, token);
  if (token) sessionStorage.setItem(SIGNED_OUT, lastSignOut());
  Object.assign(session, { token, me: null });
}

/** In every tab. */
export function signOut() {
  localStorage.setItem(SIGNED_OUT, +lastSignOut() + 1);
  keepToken(null);
  refresh();
}

/** Whether this tab had a token from before the last sign-out, which it now has no longer. */
function forgetIfSignedOut() {
  if (!session.token || sessionStorage.getItem(SIGNED_OUT) === lastSignOut()) return false;
  sessionStorage.removeItem(KEY);
  Object.assign(session, { token: null, me: null });
  return true;
}

if (!report) {
  // A tab that was closed and restored, or asleep, heard of no sign-out. So each compares its count with the browser's.
  session.token = sessionStorage.getItem(KEY);
  forgetIfSignedOut();
  session.token ??= localStorage.getItem(KEY);
  if (session.token) sessionStorage.setItem(SIGNED_OUT, lastSignOut());
  for (const event of ["storage", "pageshow"]) addEventListener(event, () => forgetIfSignedOut() && refresh());
}

async function request(method, path, query = {}, body) {
  if (forgetIfSignedOut()) refresh();
  const headers = new Headers(body ? { "Content-Type": "application/json" } : {});
  // A header holds bytes, and the service compares a token's UTF-8.
  if (session.token)
    headers.set("Authorization", `Bearer ${String.fromCharCode(...new TextEncoder().encode(session.token))}`);
  const address = `${root}v1/${path.map(encodeURIComponent).join("/")}${search(query)}`;
  const response = await fetch(address, { method, headers, body: body && JSON.stringify(body) }).catch(() => {
    throw new Problem(0, "Driftline does not answer. It may be restarting, or the network may be down.");
  });
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({}));
  throw new Problem(response.status, problem.detail ?? `The answer was ${response.status} ${response.statusText}.`);
}

export async function get(path, query = {}) {
  if (!report) return parse(await (await request("GET", path, query)).text());
  const answer = recorded(path, query);
  if (!answer) throw new Problem(404, "This report does not hold that.");
  return answer;
}

/** Null where there is no such thing. */
export const maybe = (path, query) =>
  get(path, query).catch((error) => (error.status === 404 ? null : Promise.reject(error)));

export async function all(path, query = {}) {
  const items = [];
  for (let cursor; cursor !== null;) {
    const page = await get(path, { ...query, limit: 1000, cursor });
    items.push(...page.items);
    cursor = page.next;
  }
  return items;
}

export async function send(method, path, body, query) {
  const response = await request(method, path, query, body);
  return response.status === 204 ? null : parse(await response.text());
}

/** A plain link could not carry the token. */
export async function download(path, query, name) {
  const href = URL.createObjectURL(await (await request("GET", path, query)).blob());
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
