//go:build !linux

package main

import (
	"fmt"

	"github.com/spf13/cobra"
)

func serveCommand(*app) *cobra.Command { return needsLinux("serve", "Run the distributor") }
func tokenCommand(*app) *cobra.Command { return needsLinux("token", "Manage applications' tokens") }
func demoCommand(*app) *cobra.Command {
	return needsLinux("demo", "Watch a market go through a private bus")
}
func benchCommand(*app) *cobra.Command { return needsLinux("bench", "Measure latency and throughput") }

// needsLinux stands for a command that runs a distributor, or keeps its files.
func needsLinux(name, short string) *cobra.Command {
	return &cobra.Command{
		Use:                name,
		Short:              short + " (needs Linux)",
		DisableFlagParsing: true,
		RunE: func(*cobra.Command, []string) error {
			return fmt.Errorf("%s needs Linux; on this system, the client commands reach a bus there with --bus tls://HOST:PORT", name)
		},
	}
}
