package main

import (
	"fmt"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/tickbus/tickbus/internal/message"
	"github.com/tickbus/tickbus/internal/seam"
	"github.com/tickbus/tickbus/internal/wire"
)

func nodeCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "node COMMAND",
		Short: "List and steer a cluster's nodes, and replicate feeds over them",
		Long: `Distributors that share a JetStream cluster (serve --nats) are its nodes. A client whose
address starts with any: chooses among them by weight, and skips those that are greyed out.`,
		Example: `  tickbus node list
  tickbus node grey london-2
  tickbus node replicate LSE
  tickbus sub LSE --bus any:tcp://london-1:7400`,
		Args: cobra.ArbitraryArgs, RunE: chooseCommand, SuggestionsMinimumDistance: 2,
	}
	grey := func(on bool) func([]string) (wire.Body, error) {
		return func(args []string) (wire.Body, error) {
			return &wire.SetNode{Node: args[0], Grey: on, SetGrey: true}, nil
		}
	}
	cmd.AddCommand(
		a.clusterListing("list", "List the nodes, and what they serve", nodeRows),
		a.clusterChange("weight NODE WEIGHT", "Set a node's share of new clients, from 0 to 10000; it starts at 100", "london-2 50", weighNode),
		a.clusterChange("grey NODE", "Keep new clients off a node; those that it has stay", "london-2", grey(true)),
		a.clusterChange("ungrey NODE", "Let clients choose a greyed-out node again", "london-2", grey(false)),
		a.clusterChange("remove NODE", "Forget a node that is down", "london-2", func(args []string) (wire.Body, error) {
			return &wire.RemoveNode{Node: args[0]}, nil
		}),
		a.clusterListing("feeds", "List the replicated feeds", replicatedRows),
		replicateCommand(a),
		a.clusterChange("unreplicate FEED", "Stop replicating a feed, and remove its streams", "LSE", func(args []string) (wire.Body, error) {
			return &wire.Unreplicate{Feed: args[0]}, nil
		}),
	)
	return cmd
}

func weighNode(args []string) (wire.Body, error) {
	weight, err := strconv.ParseInt(args[1], 10, 32)
	if err != nil {
		return nil, usagef("weight %q: it must be a whole number", args[1])
	}
	return &wire.SetNode{Node: args[0], Weight: weight, SetWeight: true}, nil
}

func replicateCommand(a *app) *cobra.Command {
	var partitions int64
	var cmd *cobra.Command
	cmd = a.clusterChange("replicate FEED", "Bring a feed to every node, wherever it is published", "LSE --partitions 8", func(args []string) (wire.Body, error) {
		if partitions < 1 && cmd.Flags().Changed("partitions") {
			return nil, usagef("--partitions %d: it must be at least 1", partitions)
		}
		return &wire.Replicate{Feed: args[0], Partitions: partitions}, nil
	})
	cmd.Flags().Int64Var(&partitions, "partitions", 0, "spread its topics over `N` streams, at most 64; it cannot be changed later (default 4)")
	return cmd
}

func (a *app) askCluster(cmd *cobra.Command, request wire.Body) (wire.Body, error) {
	bus, err := a.connect(cmd)
	if err != nil {
		return nil, err
	}
	return seam.RequesterOf(bus).Request(cmd.Context(), request, false)
}

func (a *app) clusterChange(use, short, example string, request func(args []string) (wire.Body, error)) *cobra.Command {
	words := strings.Fields(use)
	return &cobra.Command{
		Use: use, Short: short, Example: "  tickbus node " + words[0] + " " + example, Args: arguments(words[1:]...),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			body, err := request(args)
			if err == nil {
				err = message.CheckName(strings.ToLower(words[1]), args[0])
			}
			if err == nil {
				_, err = a.askCluster(cmd, body)
			}
			return err
		},
	}
}

// clusterListing prints a table, whose first row is its heading, or else the items as JSON.
func (a *app) clusterListing(use, short string, list func(wire.ClusterStatus) (rows []string, items []any)) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use: use, Short: short, Example: "  tickbus node " + use + " --json", Args: arguments(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			body, err := a.askCluster(cmd, &wire.GetCluster{})
			if err != nil {
				return err
			}
			reply, err := wire.ReplyAs[*wire.Cluster](body)
			if err != nil {
				return err
			}
			status, err := reply.Status()
			if err != nil {
				return err
			}
			rows, items := list(status)
			if asJSON {
				for _, item := range items {
					a.out.write(jsonLine(item))
				}
				return nil
			}
			var text strings.Builder
			table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
			_, _ = fmt.Fprintln(table, strings.Join(rows, "\n")) // a Builder never fails
			_ = table.Flush()
			a.out.write([]byte(text.String()))
			return nil
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object a line")
	return cmd
}

func nodeRows(status wire.ClusterStatus) (rows []string, items []any) {
	rows = []string{"NODE\tADDRESS\tSTATE\tWEIGHT\tQUEUES\tFEEDS"}
	for _, n := range status.Nodes {
		state := "down"
		if n.Up {
			state = "up"
		}
		if n.Grey {
			state += ", grey"
		}
		rows, items = append(rows, fmt.Sprintf("%s\t%s\t%s\t%d\t%d\t%d", escape(n.Name), escape(n.Address), state, n.Weight, len(n.Queues), len(n.Feeds))), append(items, n)
	}
	return rows, items
}

func replicatedRows(status wire.ClusterStatus) (rows []string, items []any) {
	rows = []string{"FEED\tPARTITIONS"}
	for _, f := range status.Feeds {
		rows, items = append(rows, fmt.Sprintf("%s\t%d", escape(f.Feed), f.Partitions)), append(items, f)
	}
	return rows, items
}
