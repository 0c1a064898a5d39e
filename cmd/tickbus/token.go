//go:build linux

package main

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/tickbus/tickbus/distributor"
)

// tokenReport is a token in --json output.
type tokenReport struct {
	ID         string              `json:"id"`
	App        string              `json:"app"`
	Created    time.Time           `json:"created"`
	Rights     map[string][]string `json:"rights"`
	StreamOnly bool                `json:"stream_only,omitempty"`
	Token      string              `json:"token,omitempty"`
}

// right is one list of feeds in a Rights.
type right struct {
	name, allows string
	feeds        *[]string
}

func rightsOf(r *distributor.Rights) []right {
	return []right{
		{"publish", "publishing", &r.Publish},
		{"subscribe", "subscribing", &r.Subscribe},
		{"notify", "seeing who subscribes", &r.Notify},
		{"send", "sending to one client", &r.Send},
		{"admin", "deleting last values", &r.Admin},
	}
}

func tokenCommand(a *app) *cobra.Command {
	var place configPlace
	cmd := &cobra.Command{
		Use:   "token COMMAND",
		Short: "Create, list and revoke applications' tokens",
		Long: `Keep the credentials file of a distributor on this host: give the same --data or
--config as to serve. A running distributor sees each change within a second.`,
		Example: `  tickbus token create strategy --data /var/lib/tickbus --subscribe LSE > strategy.token
  tickbus sub LSE --app strategy --token-file strategy.token`,
		Args:                       cobra.ArbitraryArgs,
		RunE:                       chooseCommand,
		SuggestionsMinimumDistance: 2,
	}
	place.addFlags(cmd, cmd.PersistentFlags().StringVar)
	cmd.AddCommand(tokenCreateCommand(a, &place), tokenListCommand(a, &place), tokenRevokeCommand(a, &place))
	return cmd
}

func tokenCreateCommand(a *app, place *configPlace) *cobra.Command {
	var rights distributor.Rights
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "create APP",
		Short: "Make a token, and show it once",
		Long: `Make a token for an application, and print it. Only its hash is stored.

It has the rights given here and those that the configuration gives APP. With none
given here it copies those of APP's newest token, which is how to replace one.`,
		Example: `  tickbus token create handler --data /var/lib/tickbus --publish LSE --notify LSE
  tickbus token create risk --config tickbus.toml --subscribe 'LSE,US/*' --stream-only`,
		Args:              arguments("APP"),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(_ *cobra.Command, args []string) error {
			config, err := place.load()
			if err != nil {
				return err
			}
			for _, r := range rightsOf(&rights) {
				for i, feed := range *r.feeds {
					(*r.feeds)[i] = strings.TrimSpace(feed)
				}
			}
			secret, token, err := config.CreateToken(args[0], rights)
			if err != nil {
				return usageIfInvalid(err)
			}
			if report := reportToken(token); asJSON {
				report.Token = secret
				a.out.write(jsonLine(report))
			} else {
				a.out.printf("%s\n", secret)
			}
			a.log.Info("made a token, which cannot be shown again", "app", token.App, "id", token.ID, "rights", rightsText(&config, token))
			if len(reportToken(token).Rights) == 0 && configured(&config, token.App) == nil {
				a.log.Warn("it has no rights unless the configuration has this application; flags such as --subscribe FEED give some")
			}
			return nil
		},
	}
	for _, r := range rightsOf(&rights) {
		cmd.Flags().StringSliceVar(r.feeds, r.name, nil, "allow "+r.allows+" on these `FEEDS`: names or patterns, separated by commas")
	}
	cmd.Flags().BoolVar(&rights.StreamOnly, "stream-only", false, "never share memory with it, so that revoking stops its data at once")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object")
	return cmd
}

func tokenListCommand(a *app, place *configPlace) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:               "list [APP]",
		Short:             "Show tokens' ids and rights",
		Example:           "  tickbus token list --data /var/lib/tickbus",
		Args:              arguments("[APP]"),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(_ *cobra.Command, args []string) error {
			config, err := place.load()
			if err != nil {
				return err
			}
			tokens, err := config.Tokens()
			if err != nil {
				return usageIfInvalid(err)
			}
			tokens = slices.DeleteFunc(tokens, func(t distributor.Token) bool { return len(args) > 0 && t.App != args[0] })
			switch {
			case len(tokens) == 0:
				a.log.Info("no tokens")
			case asJSON:
				for _, t := range tokens {
					a.out.write(jsonLine(reportToken(t)))
				}
			default:
				a.out.write(tokenTable(&config, tokens))
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object a token")
	return cmd
}

func tokenRevokeCommand(a *app, place *configPlace) *cobra.Command {
	return &cobra.Command{
		Use:   "revoke APP [ID]",
		Short: "Revoke one of an application's tokens, or all",
		Long: `Revoke the token with an id from 'token list', or without ID all of APP's tokens.
Clients that used one are cut off. Memory that one has already mapped cannot be
taken back: only restarting the publisher ends that.`,
		Example: `  tickbus token revoke strategy 9f3a61c0 --data /var/lib/tickbus
  tickbus token revoke strategy --config tickbus.toml`,
		Args:              arguments("APP", "[ID]"),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(_ *cobra.Command, args []string) error {
			if len(args) == 2 && args[1] == "" {
				return usagef("the ID is empty; leave it out to revoke all of the application's tokens")
			}
			config, err := place.load()
			if err != nil {
				return err
			}
			revoked, err := config.RevokeTokens(args[0], strings.Join(args[1:], ""))
			for _, t := range revoked {
				a.log.Info("revoked a token", "app", t.App, "id", t.ID)
			}
			if app := configured(&config, args[0]); app != nil && len(app.CertificateNames) > 0 {
				a.log.Warn("the application's certificates still work; remove its certificate_names to end that")
			}
			return usageIfInvalid(err)
		},
	}
}

func configured(config *distributor.Config, name string) *distributor.Application {
	if i := slices.IndexFunc(config.Applications, func(a distributor.Application) bool { return a.Name == name }); i >= 0 {
		return &config.Applications[i]
	}
	return nil
}

func reportToken(t distributor.Token) tokenReport {
	report := tokenReport{ID: t.ID, App: t.App, Created: t.Created, Rights: map[string][]string{}, StreamOnly: t.Rights.StreamOnly}
	for _, r := range rightsOf(&t.Rights) {
		if len(*r.feeds) > 0 {
			report.Rights[r.name] = *r.feeds
		}
	}
	return report
}

func rightsText(config *distributor.Config, t distributor.Token) string {
	var parts []string
	for _, r := range rightsOf(&t.Rights) {
		if len(*r.feeds) > 0 {
			parts = append(parts, r.name+" "+strings.Join(*r.feeds, ","))
		}
	}
	if len(parts) == 0 || configured(config, t.App) != nil {
		parts = append(parts, "as configured")
	}
	if t.Rights.StreamOnly {
		parts = append(parts, "stream only")
	}
	return strings.Join(parts, "; ")
}

func tokenTable(config *distributor.Config, tokens []distributor.Token) []byte {
	var text bytes.Buffer
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "APP\tID\tCREATED\tRIGHTS") // a buffer never fails
	for _, t := range tokens {
		_, _ = fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", escape(t.App), escape(t.ID), t.Created.Format(time.RFC3339), escape(rightsText(config, t)))
	}
	_ = table.Flush()
	return text.Bytes()
}
