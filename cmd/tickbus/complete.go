package main

import (
	"context"
	"log/slog"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tickbus/tickbus/client"
)

// completeFeed offers the bus's feeds for a first argument, if it answers at once.
func (a *app) completeFeed(cmd *cobra.Command, args []string, prefix string) (feeds []string, _ cobra.ShellCompDirective) {
	const directive = cobra.ShellCompDirectiveNoFileComp
	if len(args) > 0 {
		return nil, directive
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), 3*oneTry)
	defer cancel()
	bus, err := client.Connect(ctx, a.address, client.Logger(slog.New(slog.DiscardHandler)))
	if err != nil {
		return nil, directive
	}
	a.bus.Store(bus)
	status, err := bus.Status(ctx, "")
	if err != nil {
		return nil, directive
	}
	for _, f := range status.Feeds {
		// Some shells expand what they are offered, and any client can name a feed.
		if strings.HasPrefix(f.Feed, prefix) && escape(f.Feed) == f.Feed && !strings.ContainsAny(f.Feed, "$`\\\"'<>()") {
			feeds = append(feeds, f.Feed)
		}
	}
	return feeds, directive
}
