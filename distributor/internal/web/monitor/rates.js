/** @typedef {import("./chart.js").Point} Point */

// Five minutes of the rates that this page has seen.
const mostPoints = 300;

/** @type {Point[]} */
export const total = [];
/** @type {Map<string, Point[]>} */
let byFeed = new Map();

/** @param {import("./types.js").Feed} feed */
export function rateOf(feed) {
  return feed.publishers.reduce((sum, p) => sum + p.rate, 0);
}

/** @param {string} feed */
export function historyOf(feed) {
  return byFeed.get(feed) ?? [];
}

/** @param {import("./types.js").Status} status */
export function record({ feeds }) {
  const add = (/** @type {Point[]} */ points, /** @type {number} */ value) => {
    if (points.push({ time: Date.now(), value }) > mostPoints) points.shift();
    return points;
  };
  byFeed = new Map(feeds.map((f) => [f.feed, add(historyOf(f.feed), rateOf(f))]));
  add(total, feeds.reduce((sum, f) => sum + rateOf(f), 0));
}
