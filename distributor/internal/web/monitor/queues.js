import { get, post, repeat } from "./api.js";
import { button, element, form, input, messageOf, notice, panel, route, setText, tiles } from "./dom.js";
import { bytes, count, moment, whereIs } from "./format.js";
import { actions, table } from "./table.js";

/** @typedef {import("./types.js").Queue} Queue */
/** @typedef {import("./types.js").Group} Group */
/** @typedef {{offset: number, time: string, id: string, tag?: string, headers?: Record<string, string>, size: number, body?: string, body_base64?: string}} Entry */

const depthOf = (/** @type {Queue} */ q) => Math.max(0, ...q.groups.map((g) => g.backlog));
const consumersOf = (/** @type {Queue} */ q) => q.groups.reduce((n, g) => n + g.consumers.length, 0);

/** @type {import("./table.js").Column<{paused: boolean}>} */
const stateColumn = { title: "State", text: (x) => (x.paused ? "paused" : "running"), tone: (x) => `badge ${x.paused ? "warn" : "good"}` };

/** What can be done to a queue, or to one of its groups. @param {() => Promise<unknown>} reload */
function controls(reload) {
  const outcome = notice();
  /** @param {string} action @param {{queue: string, group?: string}} target */
  const act = (action, target) => outcome.attempt(async () => void (await post(`queues/${action}`, target).then(reload)));
  /** @param {{queue: string, group?: string}} target @param {boolean} paused @returns {[string, () => void][]} */
  const of = (target, paused) => [
    [paused ? "Resume" : "Pause", () => act(paused ? "resume" : "pause", target)],
    ["Remove", () => confirm(target.group ? `Remove group ${target.group}, and its position?` : `Remove queue ${target.queue}, and all its messages?`) && act("remove", target)],
  ];
  return { node: outcome.node, act, of };
}

/** @returns {import("./types.js").View} */
export function queuesView() {
  const load = () => get("queues").then((reply) => list.show(reply.queues), (error) => list.show([], messageOf(error)));
  const control = controls(load);
  const list = table((/** @type {Queue} */ q) => q.name, "There are no queues yet.", [
    { title: "Queue", text: (q) => q.name, link: (q) => route("queue", q.name) },
    stateColumn,
    { title: "Depth", text: (q) => count(depthOf(q)), className: "num" },
    { title: "Kept", text: (q) => count(q.messages), className: "num" },
    { title: "Disk", text: (q) => `${bytes(q.bytes)} of ${bytes(q.max_bytes)}`, tone: (q) => (q.bytes > 0.9 * q.max_bytes ? "warn" : ""), className: "num" },
    { title: "Groups", text: (q) => count(q.groups.length), className: "num" },
    { title: "Consumers", text: (q) => count(consumersOf(q)), className: "num" },
    actions((q) => control.of({ queue: q.name }, q.paused)),
  ]);
  const name = input("New queue", { required: true });
  const create = form(() => control.act("declare", { queue: name.value }), name, element("button", {}, "Create"));
  return { nodes: [panel("Queues", [create], control.node, ...list.nodes)], close: repeat(1000, load) };
}

/** The latest messages, or those that a search finds. @param {string} queue */
function messagesPanel(queue) {
  const list = table((/** @type {Entry} */ e) => String(e.offset), "", [
    { title: "Offset", text: (e) => count(e.offset), className: "num" },
    { title: "Stored", text: (e) => moment(e.time), tone: () => "dim", className: "mono" },
    { title: "Id", text: (e) => e.id, className: "mono" },
    { title: "Tag", text: (e) => e.tag ?? "" },
    { title: "Headers", text: (e) => Object.entries(e.headers ?? {}).map((pair) => pair.join("=")).join(" "), className: "mono" },
    { title: "Size", text: (e) => bytes(e.size), className: "num" },
    { title: "Body", text: (e) => e.body ?? `(base64) ${e.body_base64}`, className: "mono wide" },
  ]);
  const boxes = { offset: input("Offset", { type: "search", size: 9 }), id: input("Id", { type: "search", size: 14 }), from: input("Time, as 2026-01-30T14:30:00Z", { type: "search", size: 28 }) };
  /** @type {Record<string, string>} */
  let query = {};
  const load = async () => {
    const asked = query;
    const [messages, empty] = await get("queues/messages", { queue, ...asked }).then(
      (reply) => [reply.messages, Object.keys(asked).length ? "No message was found." : "The queue is empty."],
      (error) => [[], messageOf(error)],
    );
    if (asked === query) list.show(messages, empty);
  };
  const search = () => {
    query = Object.fromEntries(Object.entries(boxes).filter(([, box]) => box.value).map(([name, box]) => [name, box.value]));
    load();
  };
  const latest = button("Latest", () => {
    for (const box of Object.values(boxes)) box.value = "";
    search();
  });
  const node = panel("Messages", [form(search, ...Object.values(boxes), element("button", {}, "Search"), latest)], ...list.nodes);
  return { node, refresh: async () => Object.keys(query).length > 0 || load() };
}

/** @param {string} queue @returns {import("./types.js").View} */
export function queueView(queue) {
  const state = element("span");
  const problem = element("p", { className: "bad", role: "alert" });
  const figures = tiles(["Depth", "Kept", "Disk", "Consumers", "Replicas"]);
  const messages = messagesPanel(queue);
  let next = -1;
  const load = async () => {
    try {
      const [q] = /** @type {Queue[]} */ ((await get("queues", { queue })).queues);
      setText(problem, "");
      setText(state, stateColumn.text?.(q) ?? "", stateColumn.tone?.(q));
      figures.show([count(depthOf(q)), count(q.messages), bytes(q.bytes), count(consumersOf(q)), count(q.replicas)]);
      groups.show(q.groups);
      if (next !== q.next) await messages.refresh();
      next = q.next;
    } catch (error) {
      setText(problem, messageOf(error));
      groups.show([], "");
    }
  };
  const control = controls(load);
  const groups = table((/** @type {Group} */ g) => g.name, "No group reads this queue yet.", [
    { title: "Group", text: (g) => g.name },
    stateColumn,
    { title: "Backlog", text: (g) => count(g.backlog), className: "num" },
    { title: "Uncommitted", text: (g) => count(g.uncommitted), className: "num" },
    { title: "Position", text: (g) => count(g.position), className: "num" },
    { title: "Filter", text: (g) => g.filter ?? "", className: "mono" },
    { title: "Consumers", text: (g) => g.consumers.map((c) => `${c.client.name} (${whereIs(c.client)})`).join(", ") || "none" },
    actions((g) => control.of({ queue, group: g.name }, g.paused)),
  ]);
  const name = input("New group", { required: true });
  const create = form(() => control.act("declare", { queue, group: name.value }), name, element("button", {}, "Create"));
  const heading = element("h1", {}, element("a", { href: route("queues") }, "Queues"), element("span", { className: "dim" }, "/"), element("bdi", {}, queue), state);
  return { nodes: [heading, problem, figures.node, panel("Groups", [create], control.node, ...groups.nodes), messages.node], close: repeat(1000, load) };
}
