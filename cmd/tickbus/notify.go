package main

import (
	"github.com/spf13/cobra"

	"github.com/tickbus/tickbus/client"
)

func notifyCommand(a *app) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "notify FEED",
		Short: "Print subscriptions as they come and go",
		Long: `Print each subscription to a feed that exists already, and then each start and end,
with the client's id for send and the number of subscriptions to that topic.`,
		Example:           `  tickbus notify LSE --json`,
		Args:              arguments("FEED"),
		ValidArgsFunction: a.completeFeed,
		RunE: func(cmd *cobra.Command, args []string) error {
			bus, err := a.connect(cmd)
			if err != nil {
				return err
			}
			notifier, err := bus.Notify(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			a.out.endWithReader()
			for {
				select {
				case <-cmd.Context().Done():
					return nil
				case n, open := <-notifier.C:
					if !open {
						return notifier.Err()
					}
					printNotification(a.out, n, asJSON)
				}
			}
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object a line")
	return cmd
}

func printNotification(out *output, n client.Notification, asJSON bool) {
	switch {
	case asJSON:
		out.write(jsonLine(struct {
			Client  string `json:"client"`
			Feed    string `json:"feed"`
			Topic   string `json:"topic"`
			Add     bool   `json:"add"`
			Count   int    `json:"count"`
			Pattern bool   `json:"pattern,omitempty"`
		}{n.Client, n.Feed, n.Topic, n.Add, n.Count, n.Pattern}))
	case n.Add:
		out.printf("%s subscribed to %s (%d now)\n", n.Client, escape(n.Topic), n.Count)
	default:
		out.printf("%s left %s (%d now)\n", n.Client, escape(n.Topic), n.Count)
	}
}
