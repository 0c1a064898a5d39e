/** @typedef {import("./types.js").Message} Message */
/** @typedef {{status: string, reason?: string, image?: Message, deltas: Message[], latest?: Message}} SourceState */

const mostDeltas = 50;
const mostSources = 16;

/** One topic's state in each source, from a conflated subscription. */
export class TopicState {
  /** The source that last gave an image is last. @type {Map<string, SourceState>} */
  #sources = new Map();

  /** @param {Message} m */
  take(m) {
    const source = m.source ?? "";
    const state = this.#sources.get(source) ?? { status: "live", deltas: [] };
    Object.assign(state, { status: m.status ?? "live", reason: m.reason });
    if (m.kind !== "status") state.latest = m;
    if (m.kind === "image") {
      Object.assign(state, { image: m, deltas: [] });
      this.#sources.delete(source);
    } else if (m.kind === "delta") {
      state.deltas = [...state.deltas.slice(1 - mostDeltas), m];
    } else if (["no-image", "deleted", "pending", "not-found"].includes(state.status)) {
      Object.assign(state, { image: undefined, deltas: [] });
    }
    this.#sources.set(source, state);
    if (source) this.#sources.delete("");
    if (this.#sources.size > mostSources) this.#sources.delete([...this.#sources.keys()][0]);
  }

  /** The live source that last gave an image, or else the nearest to that. @returns {SourceState | undefined} */
  get shown() {
    const rank = (/** @type {SourceState} */ s) => 2 * Number(s.status === "live") + Number(s.image !== undefined);
    return [...this.#sources.values()].sort((a, b) => rank(a) - rank(b)).at(-1);
  }
}
