import { call, path } from "../lib/api.js";
import { button, field, form, PRIMARY, submitButton } from "../lib/controls.js";
import { h } from "../lib/dom.js";
import { href } from "../lib/route.js";
import { linkButton, note } from "../lib/widgets.js";

export const LINK_USED = "That link has been used, or has expired.";

let isLeaving = false;

/**
 * The server exchanges the code for a cookie, and sends the browser back here.
 * @param {string} code
 */
function followLink(code) {
  // A second request would cut the first off, after that has used the link up.
  if (!isLeaving) location.replace(path`/sign-in/${code}`);
  isLeaving = true;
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

/** @param {import("../lib/dom.js").Child[]} body */
function panel(...body) {
  const logo = h("img", { src: "/assets/icon.svg", alt: "" });
  return h("main", { class: "sign-in card" }, logo, h("h1", { tabindex: -1 }, "Sign in"), body);
}

/** @param {boolean} wasLinkUsed */
export function signIn(wasLinkUsed) {
  return panel(
    wasLinkUsed && h("p", { class: "error" }, LINK_USED),
    h("p", {}, "Open the link that vme printed when it started, or that your operator gave you. Or paste a token."),
    form(withToken, [
      field("Token", "token", { type: "password", autocomplete: "current-password" }),
      submitButton("Sign in"),
    ]),
    note("The operator's is in operator.token, in the data folder. A home's is in its credentials.toml."),
  );
}

/**
 * Uses a link at once, unless that would sign somebody else out.
 * @param {string} code
 * @param {Api.Session | null} session
 */
export function signInBy(code, session) {
  const [holder] = code.split(".");
  if (!session || session.name === holder) {
    followLink(code);
    return null;
  }
  const replace = async () => {
    await call("DELETE", "/session");
    followLink(code);
  };
  return panel(
    h("p", {}, `This link is for ${holder}, and works once. You are signed in as ${session.name}.`),
    button(`Switch to ${holder}`, replace, PRIMARY),
    linkButton(`Stay ${session.name}`, href()),
  );
}
