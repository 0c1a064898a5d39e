import { get, post, repeat } from "./api.js";
import { messageOf, notice, panel, route } from "./dom.js";
import { count } from "./format.js";
import { actions, table } from "./table.js";

/** @typedef {import("./types.js").Link} Link */
/** @typedef {{name: string, address: string, weight: number, grey: boolean, up: boolean}} ClusterNode */

/** @returns {import("./types.js").View} */
export function networkView() {
  const links = table((/** @type {Link} */ l) => [l.feed, l.import, l.remote_feed, l.address].join(), "This bus has no links. Add one with: tickbus serve --import FEED@ADDR", [
    { title: "Feed", text: (l) => l.feed, link: (l) => route("feed", l.feed) },
    { title: "State", text: (l) => (l.up ? "up" : "down"), tone: (l) => `badge ${l.up ? "good" : "bad"}` },
    { title: "Way", text: (l) => (l.import ? "import from" : "export to") },
    { title: "Bus", text: (l) => l.remote_bus ?? "–" },
    { title: "Its feed", text: (l) => l.remote_feed },
    { title: "Address", text: (l) => l.address, className: "mono" },
    { title: "Dialled by", text: (l) => (l.dialed ? "this bus" : "the other") },
    { title: "Error", text: (l) => l.error ?? "", className: "wrap" },
  ]);
  const outcome = notice();
  const change = (/** @type {object} */ to) => outcome.attempt(() => post("nodes/set", to).then(load));
  const reweigh = (/** @type {ClusterNode} */ n) => {
    const weight = prompt(`The weight of ${n.name}`, String(n.weight));
    if (!weight) return;
    if (/^\s*\d{1,9}\s*$/.test(weight)) change({ name: n.name, weight: Number(weight) });
    else outcome.attempt(() => Promise.reject(new Error(`A weight is a whole number from 0 to 10000, not "${weight}".`)));
  };
  const nodes = table((/** @type {ClusterNode} */ n) => n.name, "This bus is in no cluster. Join one with: tickbus serve --nats URL", [
    { title: "Node", text: (n) => n.name },
    { title: "State", text: (n) => (!n.up ? "down" : n.grey ? "greyed out" : "up"), tone: (n) => `badge ${!n.up ? "bad" : n.grey ? "warn" : "good"}` },
    { title: "Weight", text: (n) => count(n.weight), className: "num" },
    { title: "Address", text: (n) => n.address, className: "mono" },
    actions((n) => [[n.grey ? "Restore" : "Grey out", () => change({ name: n.name, grey: !n.grey })], ["Set weight", () => reweigh(n)]]),
  ]);
  /** @returns {Promise<void>} */
  const load = () => get("nodes").then((reply) => nodes.show(reply.nodes), (error) => nodes.show([], messageOf(error)));
  return {
    nodes: [panel("Links", [], ...links.nodes), panel("Cluster nodes", [], outcome.node, ...nodes.nodes)],
    update: (status) => links.show(status.links ?? []),
    close: repeat(2000, load),
  };
}
