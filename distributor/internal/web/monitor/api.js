import { connect } from "./tickbus.js";

// The token is kept for this tab alone, and is never in a cookie or an address.
const tokenKey = "tickbus token";

export function token() {
  return sessionStorage.getItem(tokenKey) ?? "";
}

/** @param {string} value */
export function setToken(value) {
  sessionStorage.setItem(tokenKey, value);
  location.reload();
}

export class Refusal extends Error {
  /** @param {number} status @param {string} text */
  constructor(status, text) {
    super(text);
    this.status = status;
  }
}

/** @param {string} path @param {RequestInit} init @returns {Promise<any>} */
async function request(path, init) {
  const headers = new Headers(token() ? { Authorization: `Bearer ${encodeURI(token())}` } : {});
  const response = await fetch(`api/v1/${path}`, { ...init, headers });
  const reply = await response.json();
  if (!response.ok) throw new Refusal(response.status, reply.error);
  return reply;
}

/** @param {string} path @param {Record<string, string>} parameters @param {number} [timeout] milliseconds */
export function get(path, parameters = {}, timeout = 35_000) {
  return request(`${path}?${new URLSearchParams(parameters)}`, { signal: AbortSignal.timeout(timeout) });
}

/** @param {string} path @param {object} body */
export function post(path, body) {
  return request(path, { method: "POST", body: JSON.stringify(body) });
}

/**
 * Subscribes without being seen: no publisher waits for the page, and no provider
 * starts a topic for it. Returns what ends that.
 * @param {string} feed
 * @param {string[]} patterns
 * @param {number} conflate milliseconds
 * @param {(m: import("./types.js").Message) => void} handler
 * @param {(error: unknown) => void} onError
 */
export function watch(feed, patterns, conflate, handler, onError) {
  const url = new URL("ws", location.href);
  url.protocol = url.protocol.replace("http", "ws");
  url.hash = "";
  const bus = connect(url.href, { token: token(), name: "monitor" });
  let open = true;
  const report = (/** @type {unknown} */ error) => open && onError(error);
  bus.subscribe(feed, patterns, handler, { conflate, observer: true, quiet: true, onError: report }).ready.catch(report);
  return () => {
    open = false;
    bus.close();
  };
}

/**
 * Calls load now, and again a while after each call has finished. Returns what stops that.
 * @param {number} milliseconds
 * @param {() => Promise<unknown>} load
 */
export function repeat(milliseconds, load) {
  let stopped = false;
  const again = () => stopped || load().finally(() => setTimeout(again, milliseconds));
  again();
  return () => {
    stopped = true;
  };
}

/** Returns a function that has draw called once before the next frame. @param {() => void} draw */
export function eachFrame(draw) {
  let waiting = false;
  return () => {
    if (waiting) return;
    waiting = true;
    requestAnimationFrame(() => {
      waiting = false;
      draw();
    });
  };
}
