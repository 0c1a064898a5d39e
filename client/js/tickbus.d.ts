export type Message = {
    feed: string;
    kind: "image" | "delta" | "event" | "gap" | "status" | "synced";
    topic?: string;
    codec?: Codec;
    data?: any;
    /**
     * In place of `data`, for bytes that are not text.
     */
    data_base64?: string;
    /**
     * Why the body does not decode.
     */
    error?: string;
    source?: string;
    seq?: number | bigint;
    time?: string;
    /**
     * Live, if left out.
     */
    status?: "live" | "stale" | "pending" | "no-image" | "not-found" | "deleted";
    reason?: "ended" | "died" | "silent" | "disconnected" | "superseded";
    snapshot?: boolean;
    sent?: boolean;
    /**
     * On a gap; 0 if unknown.
     */
    lost?: number | bigint;
};
export type Notification = {
    /**
     * The subscriber's id, for `send`.
     */
    client: string;
    feed: string;
    topic: string;
    /**
     * The topic has a wildcard.
     */
    pattern?: boolean;
    add: boolean;
    /**
     * How many subscriptions to this topic there now are.
     */
    count: number;
};
export type Options = {
    token?: string;
    /**
     * The application that the token belongs to.
     */
    app?: string;
    /**
     * How the client shows in status.
     */
    name?: string;
    onState?: (state: State, error?: BusError) => void;
    /**
     * For Node before 22.
     */
    WebSocket?: new (url: string) => any;
};
export type Subscription = {
    /**
     * Settles when the bus has first accepted or refused it.
     */
    ready: Promise<void>;
    /**
     * No handler is called after it.
     */
    close: () => void;
};
export type Codec = "raw" | "json" | "market";
export type Kind = "image" | "delta" | "event";
export type State = "connecting" | "open" | "closed";
/** A refusal by the bus, or a failure to reach it. */
export declare class BusError extends Error {
    code: string;
    remoteStack: string | undefined;
    /**
     * @param {string} code One of those in docs/websocket.md.
     * @param {string} message
     * @param {string} [remoteStack] Where a function that was called failed.
     */
    constructor(code: string, message: string, remoteStack?: string);
}
/** A JSON number that a double would change. It refuses arithmetic: use `text`. */
export declare class JSONNumber {
    /** @readonly */
    readonly text: string;
    /** @param {string} text */
    constructor(text: string);
    toString(): string;
    toJSON(): string;
    /** @returns {never} */
    valueOf(): never;
}
/**
 * JSON.parse, but a number that a double would change is a bigint or a JSONNumber.
 * @param {string} text
 * @returns {any}
 */
export declare function parse(text: string): any;
/**
 * JSON.stringify, but it writes bigints and JSONNumbers exactly, and refuses
 * NaN and Infinity, which would become null.
 * @param {unknown} value
 * @param {number} [indent]
 * @returns {string}
 */
export declare function stringify(value: unknown, indent?: number): string;
/**
 * Returns the pattern that matches only the topic of this name.
 * @param {string} name
 */
export declare function exact(name: string): string;
/**
 * Returns a bus at once, and connects in the background.
 * @param {string | URL} url Such as ws://127.0.0.1:8080/ws. In a page it may be relative.
 * @param {Options} [options]
 */
export declare function connect(url: string | URL, options?: Options): Bus;
/** A connection to a bus. What is asked of it while it is not open waits until it is. */
export declare class Bus {
    #private;
    /**
     * @param {string | URL} url
     * @param {Options} [options]
     */
    constructor(url: string | URL, options?: Options);
    /** @returns {State} */
    get state(): State;
    /**
     * Delivers the topics that match, with their status, the feed's gaps, and synced.
     * @param {string} feed
     * @param {string | string[]} patterns
     * @param {(message: Message) => void} handler
     * @param {{conflate?: number, observer?: boolean, quiet?: boolean, onError?: (error: BusError) => void}} [options]
     *   `conflate` is in milliseconds. An observer never holds a lossless publisher back.
     *   Neither providers nor `status` hear of a quiet subscription.
     * @returns {Subscription}
     */
    subscribe(feed: string, patterns: string | string[], handler: (message: Message) => void, { conflate, observer, quiet, onError }?: {
        conflate?: number;
        observer?: boolean;
        quiet?: boolean;
        onError?: (error: BusError) => void;
    }): Subscription;
    /**
     * Tells of a feed's subscriptions, present and future. A cut removes them all.
     * @param {string} feed
     * @param {(notification: Notification) => void} handler
     * @param {{onError?: (error: BusError) => void}} [options]
     * @returns {Subscription}
     */
    notify(feed: string, handler: (notification: Notification) => void, { onError }?: {
        onError?: (error: BusError) => void;
    }): Subscription;
    /**
     * Resolves once the message is on the bus. The kind is image by default. The
     * codec is the one last used on the feed, or else raw for text and bytes, and json for the rest.
     * @param {string} feed
     * @param {string} topic
     * @param {unknown} data
     * @param {{kind?: Kind, codec?: Codec}} [options]
     * @returns {Promise<void>}
     */
    publish(feed: string, topic: string, data: unknown, { kind, codec }?: {
        kind?: Kind;
        codec?: Codec;
    }): Promise<void>;
    /**
     * Drops a topic's state. An image brings it back.
     * @param {string} feed
     * @param {string} topic
     * @returns {Promise<void>}
     */
    delete(feed: string, topic: string): Promise<void>;
    /**
     * Returns the current state of the topics that match, without subscribing.
     * @param {string} feed
     * @param {string | string[]} [patterns]
     * @returns {Promise<Message[]>}
     */
    snapshot(feed: string, patterns?: string | string[]): Promise<Message[]>;
    /**
     * Sends raw data to one subscriber, by the id that `notify` gives.
     * @param {string} client
     * @param {string} feed
     * @param {string} topic
     * @param {string | Uint8Array} data
     * @param {{kind?: Kind}} [options]
     * @returns {Promise<void>}
     */
    send(client: string, feed: string, topic: string, data: string | Uint8Array, { kind }?: {
        kind?: Kind;
    }): Promise<void>;
    /**
     * Calls a function that a server has registered, and returns its result.
     * @param {string} module
     * @param {string} method
     * @param {unknown[]} [params]
     * @param {{timeout?: number, queue?: string}} [options] `timeout` is in milliseconds. The queue has the module's name by default.
     * @returns {Promise<any>}
     */
    call(module: string, method: string, params?: unknown[], { timeout, queue }?: {
        timeout?: number;
        queue?: string;
    }): Promise<any>;
    /** Ends everything. What is still waiting fails. */
    close(): void;
}
export type Pending = {
    text: string;
    sent: boolean;
    /**
     * It is older than any image of its topic that will be restored.
     */
    early: boolean;
    /**
     * The messages or the result so far.
     */
    values: any[];
    resolve: (values: any[]) => void;
    reject: (error: BusError) => void;
};
export type Stream = {
    open: () => void;
    take: (item: any) => void;
    cut: (error: BusError, final: boolean) => void;
};
export type Change = {
    image: boolean;
    codec: Codec;
    body: string;
    time: number;
    /**
     * Set until the bus has answered.
     */
    settle?: (error?: BusError) => void;
};
export type Kept = {
    names: string;
    changes: Change[];
    deltaSize: number;
    folding: boolean;
    /**
     * Its changes wait, since it is being restored in parts.
     */
    held?: boolean;
};
