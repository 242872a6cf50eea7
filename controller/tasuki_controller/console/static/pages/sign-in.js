// Asks for a token, in place of whichever page the controller has refused.

import { h } from "../lib/dom.js";
import { refresh } from "../lib/links.js";
import { failure } from "../lib/rpc.js";
import { setToken, token } from "../lib/token.js";
import { field, input } from "../ui/acts.js";
import { card, prose, trouble } from "../ui/parts.js";

let mistake;

export function signIn(refusal) {
  const onsubmit = (event) => {
    event.preventDefault();
    const typed = new FormData(event.target).get("token").trim();
    // `fetch` would throw at anything else, as it does when the controller is unreachable.
    mistake = /^[!-~]+$/.test(typed) ? undefined : failure("access.misconfigured", "A token is one word of ASCII.");
    setToken(mistake ? "" : typed);
    event.target.reset();
    refresh();
  };
  const problem = token() ? refusal : mistake;
  const form = h("form", { class: "form", method: "post", onsubmit },
    h("p", { class: "muted" }, prose("The console needs a token with the role admin, which `tasuki token create` makes. This tab keeps it until you close it or sign out.")),
    field("Token", input("token", { type: "password", required: true, autocomplete: "current-password" })),
    problem && trouble(problem),
    h("div", { class: "actions", key: "actions" }, h("button", { class: "primary" }, "Sign in")));
  return { title: "Sign in", signedOut: true, body: card("Sign in", form) };
}
