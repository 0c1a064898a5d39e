// Package client publishes to and subscribes from a tickbus.
//
// [Connect] to the distributor, then open a [Publisher] on a feed, or subscribe
// in a [Session]. Messages go from publisher to subscriber through shared
// memory; the distributor only introduces them, and may be restarted at any time.
//
// A subscription gets, in order: a snapshot of each of its topics, [Synced], and
// then live messages. If it falls a whole ring behind it gets a [Gap], snapshots
// of the topics that changed, and Synced again. So a handler that replaces a
// topic's state on each [Image], applies each [Delta], and looks at
// Message.Status always has the right state or knows that it has not.
//
// A [Bus] may be used from any goroutine. A Publisher belongs to one, unless it
// is [Locked]. A Session delivers on the goroutine that runs it, and its other
// methods may be called from anywhere, handlers included.
package client
