// Which key gives which class. A key that has been given out is never given to another class, even after a reload.

import { root } from "../../lib/links.js";

const KEYS = [..."1234567890"];

/** A map from class to key. A class that is a digit has that digit or none; there may be more classes than keys. */
export function keysOf(model, classes) {
  const place = `driftline-keys ${root} ${model}`;
  let keys = new Map(JSON.parse(localStorage.getItem(place)));
  // With none of its classes left, this is another model under the old name.
  if (!classes.some((name) => keys.has(name))) keys = new Map();
  const digits = classes.filter((name) => KEYS.includes(name));
  for (const name of new Set([...digits, ...classes])) {
    const free = KEYS.filter((key) => ![...keys.values()].includes(key));
    const key = digits.includes(name) ? free.find((each) => each === name) : free[0];
    if (key && !keys.has(name)) keys.set(name, key);
  }
  localStorage.setItem(place, JSON.stringify([...keys]));
  return keys;
}
