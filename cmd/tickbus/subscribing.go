package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/tickbus/tickbus/client"
)

// subscribing is what sub and book share: how their session waits, and its loop.
type subscribing struct {
	*app
	wait client.Wait
	cpu  cpuValue
}

func (s *subscribing) addFlags(cmd *cobra.Command) {
	choiceFlag(cmd, &s.wait, "wait", "how to wait for messages", client.Adaptive, client.Spin, client.Yield, client.Sleep)
	cmd.Flags().Var(&s.cpu, "cpu", "read on this CPU")
}

func (s *subscribing) session(bus *client.Bus, options ...client.SessionOption) *client.Session {
	if s.cpu.given {
		options = append(options, client.OnCPU(s.cpu.cpu))
	}
	return bus.Session(append(options, client.WithWait(s.wait))...)
}

// deliver runs a session until it ends, is closed, or cannot read a source.
func deliver(ctx context.Context, session *client.Session) error {
	if err := session.Run(ctx); !errors.Is(err, client.ErrClosed) {
		return err
	}
	return nil
}

func exactFlag(cmd *cobra.Command, exact *bool) {
	cmd.Flags().BoolVar(exact, "exact", false, "take each PATTERN as a topic's name, stars and all")
}

const patternHelp = `In a PATTERN, a * that is the whole last level matches everything below it, and
anywhere else it matches within one /-separated level. Quote it from the shell.`

// patterns returns at least one pattern.
func patterns(args []string, exact bool) []string {
	if len(args) == 0 {
		return []string{"*"}
	}
	if !exact {
		return args
	}
	var quoted []string
	for _, name := range args {
		quoted = append(quoted, client.Exact(name))
	}
	return quoted
}
