package main

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/tickbus/tickbus/client"
)

type bookOptions struct {
	subscribing
	depth      int
	once, json bool
}

// framePeriod is the least time between two drawings of a ladder.
const framePeriod = 100 * time.Millisecond

func bookCommand(a *app) *cobra.Command {
	o := &bookOptions{subscribing: subscribing{app: a}, depth: 10}
	cmd := &cobra.Command{
		Use:   "book FEED TOPIC",
		Short: "Show a live price ladder",
		Long: `Show one symbol's book on a market feed, with its status and trading phase.

On a terminal it is redrawn in place. Into a pipe it prints a ladder when the book
has changed, at most ten times a second, or with --json a line for every change.
It is an observer: no publisher waits for it.`,
		Example: `  tickbus book NASDAQ AAPL
  tickbus book NASDAQ AAPL --once --json --depth 1`,
		Args:              arguments("FEED", "TOPIC"),
		ValidArgsFunction: a.completeFeed,
		RunE:              o.run,
	}
	cmd.Flags().Var((*countValue)(&o.depth), "depth", "the levels to show on each side; 0 is all")
	cmd.Flags().BoolVar(&o.once, "once", false, "print the current book and exit: with 1 if there is none")
	cmd.Flags().BoolVar(&o.json, "json", false, "print one JSON object a line")
	o.addFlags(cmd)
	return cmd
}

func (o *bookOptions) run(cmd *cobra.Command, args []string) error {
	bus, err := o.connect(cmd)
	if err != nil {
		return err
	}
	books := newTopicBooks(args[0], args[1])
	if o.once {
		return o.printOnce(cmd.Context(), bus, books)
	}
	o.out.endWithReader()
	return o.follow(cmd.Context(), bus, books)
}

func (o *bookOptions) printOnce(ctx context.Context, bus *client.Bus, books *topicBooks) error {
	messages, err := bus.Snapshot(ctx, books.feed, client.Exact(books.topic))
	if err != nil {
		return err
	}
	for _, m := range messages {
		if _, err := books.apply(m); err != nil {
			return err
		}
	}
	view := books.view(o.depth)
	switch {
	case !view.hasBook():
		return fmt.Errorf("feed %q has no book for topic %q: %s", books.feed, books.topic, view.whyNoBook())
	case o.json:
		o.out.write(jsonLine(view))
	default:
		screen := newScreen(o.out)
		width, _ := screen.size()
		o.out.write(joinLines(view.ladder(screen.palette, width, 0)))
	}
	return nil
}

func (o *bookOptions) follow(ctx context.Context, bus *client.Bus, books *topicBooks) error {
	var mu sync.Mutex // guards books
	var failed error
	changed, joined := make(chan struct{}, 1), false
	session := o.session(bus, client.Observer())
	_, err := session.Subscribe(ctx, books.feed, client.Exact(books.topic), func(m *client.Message) {
		mu.Lock()
		defer mu.Unlock()
		var shown bool
		if shown, failed = books.apply(m); failed != nil {
			_ = session.Close() // never fails
			return
		}
		first := m.Kind == client.Synced && !joined
		switch joined = joined || first; {
		case !joined:
		case !o.json:
			nudge(changed)
		case first || shown && m.Kind != client.Event:
			o.out.write(jsonLine(books.view(o.depth)))
		}
	})
	if err != nil {
		return err
	}
	ended := make(chan error, 1)
	go func() { ended <- deliver(ctx, session) }()
	screen := newScreen(o.out)
	var resizes <-chan time.Time
	if screen.terminal {
		resizes = time.Tick(framePeriod)
	}
	for {
		select {
		case <-resizes:
			if screen.resized() {
				nudge(changed)
			}
		case err := <-ended:
			if failed != nil {
				return failed
			}
			return err
		case <-changed:
			mu.Lock()
			view := books.view(o.depth)
			mu.Unlock()
			width, height := screen.size()
			screen.draw(view.ladder(screen.palette, width, height))
			time.Sleep(framePeriod)
		}
	}
}
