package main

import (
	"errors"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/tickbus/tickbus/client"
	"github.com/tickbus/tickbus/distributor"
)

func serveCommand(a *app) *cobra.Command {
	var config distributor.Config
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the distributor",
		Long: `Run the distributor, which introduces publishers to subscribers and keeps last values.
Messages do not pass through it, so data keeps flowing while it is restarted.`,
		Example: `  tickbus serve
  tickbus serve --bus /run/tickbus/bus.sock --socket-group traders`,
		Args:              arguments(),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			config.Socket, config.Logger = a.address, slog.New(&logHandler{timed: true})
			d, err := distributor.Start(config)
			if errors.Is(err, client.ErrInvalid) {
				return usageError{err}
			}
			if err != nil {
				return err
			}
			config.Logger.Info("listening on " + d.Addr())
			<-cmd.Context().Done()
			return d.Close()
		},
	}
	cmd.Flags().StringVar(&config.Name, "name", "", "the `NAME` that the bus has in status (default: the host's)")
	cmd.Flags().StringVar(&config.SocketGroup, "socket-group", "", "let this `GROUP` use the socket too; it must be able to reach the --bus path")
	return cmd
}
