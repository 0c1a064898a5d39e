// Package jsonfeed publishes and receives Go values on a feed whose codec is json.
//
// A publisher gives each new value to Topic.Update, and only the difference
// travels. A subscriber wraps its handler in Handler, which keeps every topic's
// state merged, and decodes that into a type of its own with Message.Decode.
//
// Values are written and read by encoding/json, but Unmarshal never rounds a
// number or confuses two names. Functions are safe for concurrent use; a handler
// belongs to one subscription.
package jsonfeed
