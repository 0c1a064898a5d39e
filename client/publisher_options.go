package client

import (
	"cmp"
	"context"

	"github.com/tickbus/tickbus/internal/lane"
)

// PublisherOption configures Bus.Publisher.
type PublisherOption func(*publisherConfig)

type publisherConfig struct {
	codec     Codec
	limits    lane.Limits
	lossless  bool
	wait      context.Context
	locked    bool
	needImage func(*Topic)
}

// WithCodec sets the feed's codec. The default is Raw. All of a feed's live
// publishers must use the same one.
func WithCodec(codec Codec) PublisherOption { return func(c *publisherConfig) { c.codec = codec } }

// Lossless makes publishing wait while the slowest subscriber, observers aside,
// is a whole ring behind. Once ctx has ended, such a wait fails with its error.
func Lossless(ctx context.Context) PublisherOption {
	return func(c *publisherConfig) { c.lossless, c.wait = true, cmp.Or(ctx, context.Background()) }
}

// BackPressure is Lossless without the waiting: publishing returns
// ErrBackPressure, and may be tried again.
func BackPressure() PublisherOption {
	return func(c *publisherConfig) { c.lossless, c.wait = true, nil }
}

// Locked lets many goroutines use the publisher and its topics, at the cost of a
// mutex. A claim holds the mutex until it is committed or abandoned, so its
// goroutine must not call the publisher for anything else meanwhile.
func Locked() PublisherOption { return func(c *publisherConfig) { c.locked = true } }

// OnNeedImage sets what to call when a topic's deltas have outgrown its image
// and cannot be folded, and again if the topic is left with no image. It runs
// just before a publishing call returns, on its goroutine, and should publish an
// image that includes every delta published so far, that call's too.
func OnNeedImage(publish func(*Topic)) PublisherOption {
	return func(c *publisherConfig) { c.needImage = publish }
}

// RingSize sets about how many bytes a subscriber can fall behind before it is
// lapped. The default is 16 MiB, or four of the largest messages if that is more.
func RingSize(bytes int) PublisherOption {
	return func(c *publisherConfig) { c.limits.RingSize = bytes }
}

// MaxMessage sets the largest body. The default is 1 MiB, or a quarter of the
// ring if that is less.
func MaxMessage(bytes int) PublisherOption {
	return func(c *publisherConfig) { c.limits.MaxMessage = bytes }
}

// MaxReaders sets how many sessions can read the publisher at once. The default is 128.
func MaxReaders(count int) PublisherOption {
	return func(c *publisherConfig) { c.limits.MaxReaders = count }
}

// MaxTopics sets how many topic names the publisher can ever use. The default is 4 million.
func MaxTopics(count int) PublisherOption {
	return func(c *publisherConfig) { c.limits.MaxTopics = count }
}

// TableSize sets the most bytes for topics' names and states. The default is
// 1 GiB. It is address space: memory is taken as it is needed.
func TableSize(bytes int) PublisherOption {
	return func(c *publisherConfig) { c.limits.TableSize = bytes }
}
