package main

import (
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/tickbus/tickbus/internal/wire"
)

func versionCommand(a *app) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:               "version",
		Short:             "Print this program's version",
		Long:              "Print this program's version. It needs no bus; doctor also checks a running one's.",
		Example:           "  tickbus version --json",
		Args:              arguments(),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(*cobra.Command, []string) error {
			if asJSON {
				a.out.write(jsonLine(map[string]any{
					"version": wire.Release(), "protocol": wire.Version, "go": runtime.Version(), "os": runtime.GOOS, "arch": runtime.GOARCH,
				}))
			} else {
				a.out.write(fmt.Appendf(nil, "tickbus %s (protocol %d, %s, %s/%s)\n", wire.Release(), wire.Version, runtime.Version(), runtime.GOOS, runtime.GOARCH))
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object")
	return cmd
}
