import { get, setToken, token } from "./api.js";
import { button, element, form, input, messageOf, panel } from "./dom.js";
import { table } from "./table.js";

/** @typedef {{kind: string, name: string, token_id?: string, created?: string, rights: Record<string, string[]>, stream_only?: boolean, certificate_names?: string[]}} Account */

/** @param {string} why @returns {import("./types.js").View} */
export function signIn(why) {
  const box = input("Token", { type: "password", required: true, size: 44 });
  const controls = form(() => setToken(box.value.trim()), box, element("button", {}, "Sign in"), ...(token() ? [button("Sign out", () => setToken(""))] : []));
  const how = element("p", { className: "dim" }, "A token is kept in this tab alone. To make one that can do everything: ",
    element("code", {}, "tickbus token create desk --data DIR --subscribe '*,queue:*' --admin '*,queue:*'"),
    " A bus's first token ends the open access of loopback.");
  return { nodes: [panel("Token", [], element("p", {}, why), controls, how)] };
}

/** @returns {import("./types.js").View} */
export function accessView() {
  const list = table((/** @type {Account} */ a) => [a.kind, a.name, a.token_id].join(), "There are no credentials.", [
    { title: "Name", text: (a) => a.name },
    { title: "Kind", text: (a) => a.kind + (a.stream_only ? ", stream only" : "") },
    { title: "Proof", text: (a) => a.token_id ?? a.certificate_names?.join(" ") ?? "", className: "mono" },
    ...["publish", "subscribe", "notify", "send", "admin"].map((right) => ({
      title: right, text: (/** @type {Account} */ a) => a.rights[right]?.join(" ") ?? "–", className: "mono",
    })),
    { title: "Made", text: (a) => a.created?.slice(0, 10) ?? "", tone: () => "dim" },
  ]);
  get("credentials").then((reply) => list.show(reply.accounts), (error) => list.show([], messageOf(error)));
  const why = token() ? "This tab has a token." : "This tab has no token, so it can change nothing.";
  return { nodes: [...signIn(why).nodes, panel("Credentials and their rights", [], ...list.nodes)] };
}
