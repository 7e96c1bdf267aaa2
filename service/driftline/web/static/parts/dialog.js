import { session } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { sentence } from "../lib/format.js";
import { refresh } from "../lib/links.js";
import { field, notice, toast } from "./ui.js";

const NAME = "driftline-name";

/** Where there are no tokens, people say who they are. */
export const signature = () => (session.me.tokens_required ? undefined : localStorage.getItem(NAME) || undefined);

/** Opens a form over the page, with `button` beside the one that cancels. */
export function showDialog({ title, text, body, button, onsubmit }) {
  const cancel = h("button.button", { type: "button", onclick: () => dialog.close() }, "Cancel");
  const form = h("form", { onsubmit }, h("h2", title), h("p.note", text), body, h("footer", cancel, button));
  const dialog = h("dialog", { "aria-label": title, onclose: () => dialog.remove() }, form);
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/**
 * Asks before acting. `act(signed, form)` does it, and `done` says so; without `done`, `act` gives that text. A refusal
 * is shown, and keeps what was typed. `comment` is the label of the field for one, or false where none is kept.
 */
export function ask({ title, text, fields, comment = "Comment", confirm = title, act, done }) {
  const [refusal, button] = [h("div", { role: "alert" }), h("button.button.primary", confirm)];

  async function onsubmit(event) {
    event.preventDefault();
    const form = Object.fromEntries(new FormData(event.target));
    if (form.by !== undefined) localStorage.setItem(NAME, form.by.trim());
    button.disabled = true;
    try {
      const answer = await act({ by: signature(), comment: form.comment?.trim() || undefined }, form);
      toast(done ?? answer);
      dialog.close();
      refresh();
    } catch (error) {
      fill(refusal, notice("critical", sentence(error.message)));
      button.disabled = false;
    }
  }

  const optional = (label, attributes) => field(label, h("input", { placeholder: "Optional", ...attributes }));
  const why = comment && optional(comment, { name: "comment", maxlength: 2000, autocomplete: "off" });
  const who = !session.me.tokens_required && optional("Your name", { name: "by", maxlength: 200, value: signature() });
  const dialog = showDialog({ title, text, body: [fields, why, who, refusal], button, onsubmit });
}

/** The first page of one of the API's lists, and a button that adds the next. `read(cursor)` fetches a page. */
export function paged(first, read, draw, text) {
  const box = h("div");
  function show({ items, next }) {
    async function more() {
      const page = await read(next);
      show({ items: [...items, ...page.items], next: page.next }).classList.add("opened");
    }
    return fill(box, draw(items), next && actButton("more", text, more));
  }
  return show(first);
}

/** A button that acts at once. */
export function actButton(kind, text, act, done) {
  async function onclick({ currentTarget: button }) {
    button.disabled = true;
    try {
      await act();
      if (done) {
        toast(done);
        refresh();
      }
    } catch (error) {
      toast(sentence(error.message), "critical");
    }
    button.disabled = false;
  }
  return h(`button.${kind}`, { onclick }, text);
}
