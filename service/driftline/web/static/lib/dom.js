// Every element is made here. Text goes in as text nodes, so nothing that a user sent is ever read as markup.

/** `h("a.button.primary", { href, onclick }, "Open")`. The attributes are optional; empty children are left out. */
export const h = (kind, ...rest) => make("http://www.w3.org/1999/xhtml", kind, rest);
export const svg = (kind, ...rest) => make("http://www.w3.org/2000/svg", kind, rest);

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

function make(namespace, kind, rest) {
  const [tag, ...classes] = kind.split(".");
  const element = document.createElementNS(namespace, tag || "div");
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  element.classList.add(...classes.filter(Boolean));
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style")
      for (const [key, setting] of Object.entries(value)) element.style.setProperty(key, setting);
    else if (value === true) element.setAttribute(name, name.startsWith("aria-") ? "true" : "");
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  return fill(element, rest);
}

/** The items, with a separator between those that are there. */
export function joined(items, separator = " · ") {
  return items.filter(Boolean).flatMap((item, at) => (at ? [separator, item] : [item]));
}

/** A sentence of the service's, in which backticks mark the names of settings. */
export const prose = (text) =>
  typeof text === "string" ? text.split(/`([^`]+)`/).map((part, at) => (at % 2 ? h("code", part) : part)) : text;
