// The caller's token. Both pages share it, and the browser forgets it when the tab closes.

import { h } from "./dom.js";

const KEY = `fleetgraph token ${new URL("..", import.meta.url).pathname}`;
let token = withStorage((storage) => storage.getItem(KEY)) ?? "";

export const hasToken = () => token !== "";

export const authorization = () => (token ? { authorization: `Bearer ${token}` } : {});

/** Calls `onChange` if the user gives a token or forgets the present one. */
export function askForToken(onChange, problem) {
  if (document.querySelector("dialog.token")) return;
  const input = h("input", {
    type: "password",
    required: true,
    autocomplete: "off",
    pattern: String.raw`\s*([Bb]earer +)?[!-~]+\s*`,
    title: "ASCII characters, with no spaces",
  });
  const cancel = h("button", { type: "button" }, "Cancel");
  const forget = h("button", { type: "button", hidden: !token }, "Forget the token");
  const form = h(
    "form",
    h("h2", "Access token"),
    problem && h("p.problem", { role: "alert" }, problem),
    h("label", "Token", input),
    h("p.quiet", "Sent only to this gateway, and kept until this tab closes."),
    h("div.actions", forget, cancel, h("button.primary", "Use this token")),
  );
  const dialog = h("dialog.token", { "aria-label": "Access token" }, form);
  const dismiss = () => {
    dialog.close();
    dialog.remove();
  };
  const use = (value) => {
    token = value;
    withStorage((storage) => storage.setItem(KEY, token));
    dismiss();
    onChange();
  };
  form.onsubmit = (event) => {
    event.preventDefault();
    use(input.value.trim().replace(/^bearer +/i, ""));
  };
  forget.onclick = () => use("");
  cancel.onclick = dialog.onclose = dismiss;
  document.body.append(dialog);
  dialog.showModal();
}

/** What to tell someone whose request was refused with `message`. */
export function whyRefused(message) {
  return token ? `The gateway refused your token. ${message}` : "This gateway needs a token.";
}

// Where a browser blocks storage, the token lasts as long as the page.
function withStorage(use) {
  try {
    return use(sessionStorage);
  } catch {
    return null;
  }
}
