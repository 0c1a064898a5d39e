package main

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/tickbus/tickbus/client/queue"
	"github.com/tickbus/tickbus/internal/explain"
	"github.com/tickbus/tickbus/internal/message"
)

func queueInfoCommand(a *app) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "info [QUEUE]",
		Aliases: []string{"list"},
		Short:   "Show queues, their groups and their consumers",
		Long: `Show one queue, or all. A group has committed all of its messages below its position.
Its backlog is those that nobody has taken yet.`,
		Example:           "  tickbus queue info\n  tickbus queue info orders --json",
		Args:              arguments("[QUEUE]"),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			bus, err := a.connect(cmd)
			if err != nil {
				return err
			}
			var all []queue.Info
			if len(args) == 0 {
				all, err = queue.List(cmd.Context(), bus)
			} else if one, failure := queue.Named(bus, args[0]).Info(cmd.Context()); failure == nil {
				all = append(all, *one)
			} else {
				err = failure
			}
			if err == nil && len(all) == 0 && !asJSON {
				a.out.printf("no queues\n")
			}
			for _, info := range all {
				if asJSON {
					a.out.write(jsonLine(info))
				} else {
					a.out.write(queueText(info))
				}
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object a queue")
	return cmd
}

func queueText(q queue.Info) []byte {
	text := fmt.Appendf(nil, "queue %s: %s", escape(q.Name), plural(q.Messages, "message"))
	if q.Messages > 0 {
		text = fmt.Appendf(text, " at offsets %d to %d", q.First, q.Next-1)
	}
	text = fmt.Appendf(text, ", %.1f%% of %s", 100*float64(q.Bytes)/float64(q.MaxBytes), message.Bytes(int(q.MaxBytes)))
	if q.MaxMessages > 0 {
		text = fmt.Appendf(text, ", %s at most", plural(q.MaxMessages, "message"))
	}
	text = fmt.Appendf(text, ", %s", plural(len(q.Groups), "group"))
	if q.Flags&queue.NeedsConsumer != 0 {
		text = append(text, ", needs a consumer"...)
	}
	if q.Paused {
		text = append(text, ", PAUSED"...)
	}
	var groups, consumers [][]any
	for _, g := range q.Groups {
		state := "running"
		if g.Paused || q.Paused {
			state = "paused"
		}
		groups = append(groups, []any{g.Name, state, cmp.Or(g.Filter, "-"), g.Position, grouped(g.Backlog), grouped(g.Uncommitted), grouped(g.Window), g.Timeout})
		for _, c := range g.Consumers {
			consumers = append(consumers, []any{c.Client.Name, explain.Where(c.Client), g.Name, c.Waiting, grouped(c.Held)})
		}
	}
	text = appendTable(append(text, '\n'), "GROUP STATE FILTER POSITION BACKLOG UNCOMMITTED WINDOW TIMEOUT", groups)
	return appendTable(text, "CONSUMER FROM GROUP WAITING HELD", consumers)
}
