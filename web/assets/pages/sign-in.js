import { call, path } from "../lib/api.js";
import { field, form, submitButton } from "../lib/controls.js";
import { h } from "../lib/dom.js";
import { note } from "../lib/widgets.js";

/**
 * The server exchanges the code for a cookie, and sends the browser back here.
 * @param {string} code
 */
export function followLink(code) {
  location.replace(path`/sign-in/${code}`);
}

/**
 * The token only fetches a link. It is kept nowhere.
 * @param {Record<string, string>} values
 */
async function withToken({ token }) {
  if (!/^[!-~]+$/.test(token.trim())) throw new Error("A token has no spaces or accents");
  const headers = { authorization: `Bearer ${token.trim()}` };
  /** @type {Api.Invitation} */
  const { code } = await call("POST", "/authorization/links", {}, undefined, { headers });
  followLink(code);
}

/** @param {boolean} wasLinkUsed */
export function signIn(wasLinkUsed) {
  return h(
    "main",
    { class: "sign-in card" },
    h("img", { src: "/assets/icon.svg", alt: "" }),
    h("h1", { tabindex: -1 }, "Sign in"),
    wasLinkUsed && h("p", { class: "error" }, "That link has been used, or has expired."),
    h("p", {}, "Open the link that vme printed when it started, or that your operator gave you. Or paste a token."),
    form(withToken, [
      field("Token", "token", { type: "password", autocomplete: "current-password" }),
      submitButton("Sign in"),
    ]),
    note("The operator's is in operator.token, in the data folder. A home's is in its credentials.toml."),
  );
}
