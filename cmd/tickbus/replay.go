package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tickbus/tickbus/client"
	"github.com/tickbus/tickbus/client/replay"
)

type replayOptions struct {
	publishing
	replay.Options
}

func replayCommand(a *app) *cobra.Command {
	o := &replayOptions{publishing{app: a}, replay.Options{Speed: 1}}
	cmd := &cobra.Command{
		Use:   "replay FILE... --feed FEED",
		Short: "Publish tick files",
		Long: `Publish tick files as books and trades, several files merged by time.

It reads Nasdaq TotalView-ITCH 5.0 and LOBSTER, plain or compressed with gzip or
zstd, all told from the content. The FILE - is standard input.

A time T is RFC 3339, or HH:MM[:SS[.f]] in the file's zone, which is New York's.`,
		Example: `  tickbus replay 01302020.NASDAQ_ITCH50.gz --feed NASDAQ --speed max --hold
  tickbus replay GOOG_2012-06-21_message_10.csv --feed X --from 10:00 --to 10:05 --loop`,
		Args: arguments("FILE..."),
		RunE: o.run,
	}
	flags := cmd.Flags()
	flags.StringVar(&o.feed, "feed", "", "the `FEED` to publish on (required)")
	flags.Var((*speedValue)(&o.Speed), "speed", "a multiple of the file's own pace; max does not wait, and is lossless")
	flags.Var((*durationValue)(&o.MaxIdle), "max-idle", "the longest wait between two ticks")
	flags.Var((*timeValue)(&o.From), "from", "start at this time, with an image of each book")
	flags.Var((*timeValue)(&o.To), "to", "stop just before this time")
	flags.BoolVar(&o.Loop, "loop", false, "start again at the end")
	flags.BoolVar(&o.Restamp, "restamp", false, "time messages as they are published, not as in the file")
	addFileFlags(cmd, &o.Options.Options)
	o.addFlags(cmd)
	return cmd
}

func (o *replayOptions) run(cmd *cobra.Command, paths []string) error {
	ctx := cmd.Context()
	if o.feed == "" {
		return usagef("missing --feed, the feed to publish on")
	}
	o.lossless = o.lossless || math.IsInf(o.Speed, 1)
	if _, err := o.maxMessage(); err != nil {
		return err
	}
	if slices.Contains(paths, "-") {
		if o.Loop {
			return usagef("--loop cannot read standard input again")
		}
		o.Stdin = stdin(ctx)
	}
	o.Warn = func(warning string) { o.log.Warn(warning) }
	files, err := replay.Open(ctx, paths, o.Options)
	if errors.Is(err, replay.ErrRange) {
		return usageError{err}
	}
	if err != nil {
		return err
	}
	defer func() { _ = files.Close() }() // they were only read

	bus, err := o.connect(cmd)
	if err = cmp.Or(err, o.pin()); err != nil {
		return err
	}
	pub, err := o.open(ctx, bus, client.Market)
	if err != nil {
		return err
	}
	start := time.Now()
	stats, err := files.Publish(ctx, pub)
	took := time.Since(start)
	o.log.Info(fmt.Sprintf("published %s on %s to feed %q in %s (%s a second)", plural(stats.Messages, "message"),
		plural(stats.Topics, "topic"), o.feed, roughly(took), grouped(int64(float64(stats.Messages)/took.Seconds()))))
	if err != nil && ctx.Err() == nil {
		return err
	}
	if err == nil {
		o.holdOn(ctx)
	}
	o.warnIfUnread(bus, pub.Source())
	return pub.Close()
}

func (o *replayOptions) warnIfUnread(bus *client.Bus, source client.Source) {
	ctx, cancel := context.WithTimeout(context.Background(), 500*time.Millisecond)
	defer cancel()
	status, err := bus.Status(ctx, o.feed)
	if err != nil {
		return // with no distributor there is nobody to ask
	}
	for _, feed := range status.Feeds {
		for _, pub := range feed.Publishers {
			if pub.Source == source && pub.EverSubscribed == 0 {
				o.log.Warn(fmt.Sprintf("nobody subscribed to feed %q, observers such as book aside; --wait-subscribers 1 waits for a subscriber", o.feed))
			}
		}
	}
}

type speedValue float64

func (*speedValue) Type() string     { return "X|max" }
func (s *speedValue) String() string { return fmt.Sprint(float64(*s)) }

func (s *speedValue) Set(text string) error {
	speed, err := strconv.ParseFloat(strings.TrimSuffix(text, "x"), 64)
	if text == "max" {
		speed, err = math.Inf(1), nil
	}
	if err != nil || !(speed > 0) {
		return errors.New("use a number above 0, or max")
	}
	*s = speedValue(speed)
	return nil
}

type timeValue replay.Time

func (*timeValue) Type() string     { return "T" }
func (t *timeValue) String() string { return replay.Time(*t).String() }

func (t *timeValue) Set(text string) error {
	parsed, err := replay.ParseTime(text)
	*t = timeValue(parsed)
	return err
}
