import { keepToken, session } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { sentence } from "../lib/format.js";
import { refresh } from "../lib/links.js";
import { field, notice } from "../parts/ui.js";

/** Shown in place of the page that was asked for, which follows once the token is known. */
export function signIn(refusal) {
  function onsubmit(event) {
    event.preventDefault();
    const { token, lasting } = event.target.elements;
    keepToken(token.value.trim(), lasting.checked);
    refresh();
  }

  const tried = session.token;
  if (tried) keepToken(null);
  const token = { type: "password", name: "token", required: true, autofocus: true, autocomplete: "current-password" };
  const hint =
    "Use a token with the role read, operator or admin. Whoever runs Driftline lists them in its config file.";
  const form = [
    h("h1", "Sign in"),
    h("input", { hidden: true, autocomplete: "username", value: "Driftline token" }), // For password managers.
    h("p.note", hint),
    field("Token", h("input", token)),
    h("label.line", h("input", { type: "checkbox", name: "lasting" }), "Stay signed in on this device"),
    tried && h("div", { role: "alert" }, notice("critical", sentence(refusal))),
    h("button.button.primary", "Sign in"),
  ];
  return { title: "Sign in", body: h("form.card.sign-in", { onsubmit }, form) };
}
