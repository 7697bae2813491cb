// Buttons, forms and dialogs, and what they do while a request is under way or has failed.

import { h } from "./dom.js";
import { capitalised } from "./format.js";
import { choose, refresh } from "./route.js";
import { inputValue } from "./time.js";

/** @typedef {import("./dom.js").Child} Child */
/** @typedef {Record<string, string>} Values */
/** @typedef {Promise<string | unknown> | unknown} Outcome A text is shown to the user. */

const TOAST_MS = 6000;
const TYPING_PAUSE_MS = 200;
let toastTimer = 0;
let typingTimer = 0;

/** @param {unknown} error */
export const explain = (error) => capitalised(error instanceof Error ? error.message : String(error));

/**
 * @param {string} text
 * @param {boolean} isError
 */
export function toast(text, isError) {
  const box = document.getElementById("toast");
  // Showing it anew puts it above any dialog.
  box?.hidePopover();
  box?.showPopover();
  box?.replaceChildren(h("p", { class: isError ? "bad" : "good" }, text));
  clearTimeout(toastTimer);
  toastTimer = window.setTimeout(() => box?.replaceChildren(), isError ? 2 * TOAST_MS : TOAST_MS);
}

/**
 * A busy control ignores further clicks. It is not disabled, which would take the keyboard's focus from it.
 * @param {Element} control
 * @param {() => Outcome} action
 * @param {(message: string) => void} fail
 */
export async function perform(control, action, fail = (message) => toast(message, true)) {
  if (control.ariaBusy) return;
  control.ariaBusy = "true";
  try {
    const outcome = await action();
    if (typeof outcome === "string") toast(outcome, false);
  } catch (error) {
    fail(explain(error));
  }
  control.ariaBusy = null;
  refresh();
}

/**
 * @param {Child} label
 * @param {(event: {currentTarget: HTMLButtonElement}) => Outcome} action
 * @param {import("./dom.js").Attributes} attributes
 */
export function button(label, action, attributes = {}) {
  const onclick = (/** @type {{currentTarget: HTMLButtonElement}} */ event) =>
    perform(event.currentTarget, () => action(event));
  const key = typeof label === "string" && label;
  return h("button", { type: "button", class: "button", "data-key": key, onclick, ...attributes }, label);
}

export const PRIMARY = { class: "button primary" };
export const SMALL = { class: "button small" };

/** @param {string} label */
export const submitButton = (label, kind = "primary") => h("button", { class: `button ${kind}` }, label);

/**
 * @param {(values: Values) => Outcome} action
 * @param {Child} body
 * @param {(message: string) => void} [fail]
 */
export function form(action, body, fail) {
  const onsubmit = (/** @type {Event & {currentTarget: HTMLFormElement}} */ event) => {
    event.preventDefault();
    const values = Object.fromEntries([...new FormData(event.currentTarget)].map(([key, value]) => [key, `${value}`]));
    perform(event.currentTarget, () => action(values), fail);
  };
  return h("form", { onsubmit }, body);
}

/**
 * @param {string} label
 * @param {Child} control
 */
export const labelled = (label, control) => h("label", { class: "field" }, h("span", {}, label), control);

/**
 * @param {string} label
 * @param {string} name
 * @param {import("./dom.js").Attributes} attributes
 */
export function field(label, name, attributes = {}) {
  return labelled(label, h("input", { name, required: true, autocomplete: "off", ...attributes }));
}

/**
 * @param {string} label
 * @param {string} name
 * @param {number} value
 */
export const numberField = (label, name, value) => field(label, name, { type: "number", step: "any", value });

/**
 * @param {string} label
 * @param {string} name
 * @param {number | string} time
 */
export const timeField = (label, name, time) => field(label, name, { type: "datetime-local", value: inputValue(time) });

/**
 * @param {string} label
 * @param {string} name
 * @param {string[]} suggestions
 * @param {import("./dom.js").Attributes} attributes
 */
export function suggestingField(label, name, suggestions, attributes = {}) {
  const [id, options] = [`${name}-suggestions`, suggestions.map((value) => h("option", { value }))];
  return [field(label, name, { list: id, ...attributes }), h("datalist", { id }, options)];
}

/**
 * @param {Array<[value: string, label: string]>} options
 * @param {string} chosen
 * @param {import("./dom.js").Attributes} attributes
 */
export function select(options, chosen, attributes) {
  const items = options.map(([value, label]) => h("option", { value, selected: value === chosen }, label));
  return h("select", attributes, items);
}

/**
 * One choice among few, a tap each.
 * @param {string} legend
 * @param {string} name
 * @param {Array<[value: string, label: Child]>} options
 * @param {string | null} chosen
 */
export function chips(legend, name, options, chosen) {
  const chip = (/** @type {[string, Child]} */ [value, label]) => {
    const input = h("input", { type: "radio", name, value, required: true, checked: value === chosen });
    return h("label", { "data-key": value }, input, label);
  };
  return h("fieldset", { class: "chips" }, h("legend", {}, legend), options.map(chip));
}

/**
 * An input whose value goes into the address.
 * @param {string} label
 * @param {string} name
 * @param {string | null} value
 * @param {string} type
 */
export function filter(label, name, value, type = "search") {
  const oninput = (/** @type {{target: HTMLInputElement}} */ { target }) => {
    clearTimeout(typingTimer);
    typingTimer = window.setTimeout(() => target.isConnected && choose({ [name]: target.value }), TYPING_PAUSE_MS);
  };
  return h("input", { type, value, placeholder: label, "aria-label": label, "data-key": name, oninput });
}

/**
 * Opens a dialog. The page goes on changing behind it, but it does not.
 * @param {string} title
 * @param {(close: () => void) => Child} body
 */
export function dialog(title, body) {
  const box = h("dialog", { "aria-label": title });
  box.addEventListener("close", () => box.remove());
  box.append(
    h(
      "div",
      { class: "stack" },
      h("h2", {}, title),
      body(() => box.close()),
    ),
  );
  document.body.append(box);
  box.showModal();
}

export function closeDialogs() {
  for (const box of document.querySelectorAll("dialog")) box.close();
}

/**
 * A form in a dialog. If its action fails, it stays open with all that was typed, and says why.
 * @param {string} title
 * @param {Child} fields
 * @param {string} verb
 * @param {(values: Values) => Outcome} action
 * @param {string} kind Of the button.
 */
export function ask(title, fields, verb, action, kind = "primary") {
  dialog(title, (close) => {
    const error = h("p", { class: "error", role: "alert" });
    const submit = async (/** @type {Values} */ values) => {
      const outcome = await action(values);
      close();
      return outcome;
    };
    const buttons = h("div", { class: "actions" }, button("Cancel", close), submitButton(verb, kind));
    return form(submit, [fields, error, buttons], (message) => error.replaceChildren(message));
  });
}

/**
 * @param {string} question
 * @param {string} consequence
 * @param {string} verb
 * @param {() => Outcome} action
 */
export const confirm = (question, consequence, verb, action) =>
  ask(question, h("p", {}, consequence), verb, action, "danger");

/**
 * A choice of kinds, each with fields of its own. Only those of the chosen kind are in the form.
 * @param {string} label
 * @param {Record<string, {label: string, fields: () => Child}>} kinds
 */
export function kindsOf(label, kinds) {
  const options = Object.entries(kinds).map(([name, kind]) => /** @type {[string, string]} */ ([name, kind.label]));
  const fieldsOf = (/** @type {string} */ name) => h("div", { class: "fields" }, kinds[name].fields());
  const fields = h("div", {}, fieldsOf(options[0][0]));
  const onchange = (/** @type {{target: HTMLSelectElement}} */ event) =>
    fields.replaceChildren(fieldsOf(event.target.value));
  return [labelled(label, select(options, "", { name: "kind", onchange })), fields];
}
