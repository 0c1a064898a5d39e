import { accessView, signIn } from "./access.js";
import { get, Refusal, repeat } from "./api.js";
import { clientsView } from "./clients.js";
import { element, messageOf, setText } from "./dom.js";
import { feedsView, feedView } from "./feeds.js";
import { clock } from "./format.js";
import { networkView } from "./network.js";
import { queuesView, queueView } from "./queues.js";
import { record } from "./rates.js";
import { topicView } from "./topic.js";

/** @typedef {import("./types.js").View} View */

/** Each view, with the tab that it is under. @type {Map<string, [number, (...names: string[]) => View]>} */
const views = new Map([
  ["", [0, feedsView]],
  ["feed", [0, feedView]],
  ["topic", [0, topicView]],
  ["clients", [1, clientsView]],
  ["network", [2, networkView]],
  ["queues", [3, queuesView]],
  ["queue", [3, queueView]],
  ["access", [4, accessView]],
]);

const byId = (/** @type {string} */ id) => /** @type {HTMLElement} */ (document.getElementById(id));
const tabs = [...document.querySelectorAll("nav a")].filter((a) => a instanceof HTMLAnchorElement);

/** @type {View} */
let view = { nodes: [] };
/** @type {import("./types.js").Status | undefined} */
let status;
let heardAt = 0;
let refusal = "";

/** @returns {[number, View]} */
function choose() {
  if (refusal) return [4, signIn(refusal)];
  try {
    const [name = "", ...names] = location.hash.split("/").slice(1).map(decodeURIComponent);
    const found = views.get(name);
    if (found && found[1].length === names.length) return [found[0], found[1](...names)];
  } catch (error) {
    if (!(error instanceof URIError)) throw error;
  }
  return [0, { nodes: [element("p", { className: "empty" }, "There is no such page. ", element("a", { href: "#/" }, "See the feeds."))] }];
}

function navigate() {
  view.close?.();
  const [tab, next] = choose();
  view = next;
  for (const [i, link] of tabs.entries()) link.ariaCurrent = i === tab ? "page" : null;
  byId("view").replaceChildren(...view.nodes);
  if (status) view.update?.(status);
}

async function poll() {
  try {
    status = /** @type {import("./types.js").Status} */ (await get("status", {}, 3000));
    if (!heardAt) setText(byId("identity"), (await get("me")).identity);
  } catch (error) {
    const refused = error instanceof Refusal && error.status === 401;
    setText(byId("health"), refused ? "signed out" : "no answer", "badge bad");
    if (refused && !refusal) {
      refusal = error.message;
      navigate();
    }
    byId("outage").hidden = refused;
    setText(byId("outage"), `The bus does not answer (${messageOf(error)}). ${heardAt ? `All that is below is from ${clock(heardAt)}.` : ""} Trying again.`);
    return;
  }
  heardAt = Date.now();
  byId("outage").hidden = true;
  setText(byId("health"), "connected", "badge good");
  setText(byId("bus"), status.name);
  document.title = `tickbus ${status.name}`;
  record(status);
  if (refusal) {
    refusal = "";
    navigate();
  }
  view.update?.(status);
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || !(target instanceof HTMLElement)) return;
  if (key === "ArrowDown" || key === "ArrowUp") {
    const links = [...document.querySelectorAll("main tbody td:first-child a")].filter((a) => a instanceof HTMLElement);
    const near = target.closest("section");
    const from = links.indexOf(target);
    const next = from < 0 ? links.find((a) => !near || near.contains(a)) : links[from + (key === "ArrowDown" ? 1 : -1)];
    if (!next) return;
    next.focus();
  } else if (target instanceof HTMLInputElement) {
    if (key === "Escape") byId("view").focus();
    return;
  } else if (key === "/") {
    /** @type {HTMLElement | null} */ (document.querySelector("main input[type=search]"))?.focus();
  } else if (/^[1-5]$/.test(key)) {
    tabs[Number(key) - 1].click();
  } else {
    return;
  }
  event.preventDefault();
}

addEventListener("hashchange", () => {
  navigate();
  byId("view").focus({ preventScroll: true });
});
addEventListener("keydown", onKey);
navigate();
repeat(1000, poll);
