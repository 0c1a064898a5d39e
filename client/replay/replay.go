// Package replay publishes what has been published, or has happened, before.
// A Replay plays tick files, merged by time and at their own pace or another.
// A Relay passes on the messages of another feed.
//
// Each belongs to one goroutine at a time. They only read their input, so a
// crash leaves nothing behind.
package replay

import (
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"time"

	"github.com/tickbus/tickbus/client"
	"github.com/tickbus/tickbus/client/tickfile"
	"github.com/tickbus/tickbus/internal/message"
)

// Replay is a set of tick files, ready to publish.
type Replay struct {
	options  Options
	open     func(context.Context) error // fills inputs, for each pass
	inputs   []*input
	from, to int64
	player   *player // while Publish runs
}

// Options say what to play and how. The zero value plays everything once, at its own pace.
type Options struct {
	// Options are for each file. Warn also gets the replay's own warnings.
	tickfile.Options
	// Speed multiplies the pace; 0 means 1. At math.Inf(1) nothing waits and
	// messages go in batches, so the publisher had better be Lossless.
	Speed float64
	// MaxIdle, unless it is 0, is the longest real wait between two ticks.
	MaxIdle time.Duration
	// From is where to start: with an image, timed From, of each book as it then stood.
	From Time
	// To is where to stop. A tick at To is left out.
	To Time
	// Loop starts again at the end. In each pass every book starts with an image.
	Loop bool
	// Restamp times each message as it is published, and not as in its file.
	Restamp bool
	// Stdin is the file named "-". The end of a context cannot interrupt its Read.
	Stdin io.Reader
}

// Stats count what a replay has published.
type Stats struct {
	Messages int64
	Topics   int
}

// Open opens tick files and checks how each begins, so that a missing or foreign
// one fails before anything is published. A file that is named twice, as both
// halves of a LOBSTER pair are, is played once.
func Open(ctx context.Context, paths []string, options Options) (*Replay, error) {
	if len(paths) == 0 {
		return nil, message.Errorf(message.ErrInvalid, "there is no file to replay")
	}
	r := &Replay{options: options}
	r.open = func(ctx context.Context) error { return r.openFiles(ctx, paths) }
	return r.start(ctx)
}

// Generate is Open for an invented market.
func Generate(market tickfile.GenerateOptions, options Options) (*Replay, error) {
	r := &Replay{options: options}
	r.open = func(context.Context) error {
		reader, err := tickfile.Generate(market)
		if err == nil {
			r.inputs = []*input{{name: "the generated market", reader: reader}}
		}
		return err
	}
	return r.start(context.Background())
}

func (r *Replay) start(ctx context.Context) (*Replay, error) {
	o := &r.options
	if o.Speed = cmp.Or(o.Speed, 1); !(o.Speed > 0) || o.MaxIdle < 0 {
		return nil, message.Errorf(message.ErrInvalid, "a speed of %v with waits of at most %v: neither may be negative", o.Speed, o.MaxIdle)
	}
	err := r.open(ctx)
	if err == nil {
		err = r.setRange()
	}
	if err != nil {
		return nil, errors.Join(cmp.Or(ctx.Err(), err), r.Close())
	}
	return r, nil
}

func (r *Replay) setRange() (err error) {
	if r.from, err = r.options.From.resolve(r.inputs, math.MinInt64); err != nil {
		return err
	}
	if r.to, err = r.options.To.resolve(r.inputs, math.MaxInt64); err != nil {
		return err
	}
	if r.from >= r.to {
		return message.Errorf(ErrRange, "--from %v is not before --to %v", r.options.From, r.options.To)
	}
	return nil
}

// Publish plays the files, once, to a publisher with the Market codec, until they
// or ctx end. Ticks of the same time go in the order of their files' paths, as given.
//
// A damaged file ends the replay after all that comes before the damage. So does
// a symbol that two files have at once, since their books cannot be mixed; one
// file may take a symbol over from another that has ended.
func (r *Replay) Publish(ctx context.Context, pub *client.Publisher) (Stats, error) {
	p := newPlayer(pub, r.options)
	r.player = p
	err := r.playPasses(ctx, p)
	r.player = nil
	if err != nil && ctx.Err() != nil {
		err = ctx.Err()
	}
	return p.stats, cmp.Or(err, p.flush())
}

func (r *Replay) playPasses(ctx context.Context, p *player) error {
	for {
		played, err := r.playPass(ctx, p)
		if err == nil && !played && r.options.Warn != nil && (r.options.From.given() || r.options.To.given()) {
			r.options.Warn("no tick lies between --from and --to; a time of day is in the file's own zone")
		}
		if err != nil || !played || !r.options.Loop {
			return err
		}
		r.options.Warn = nil // the next pass has nothing new to say
		if err := errors.Join(p.flush(), r.Close()); err != nil {
			return err
		}
		if err := r.open(ctx); err != nil {
			return err
		}
	}
}

// playPass reports whether it found a tick in the range.
func (r *Replay) playPass(ctx context.Context, p *player) (played bool, err error) {
	inputs := r.inputs
	defer context.AfterFunc(ctx, func() { interrupt(inputs) })()
	ticks := merge{inputs: inputs, to: r.to, symbols: map[string]*symbol{}}
	tick, sym, err := ticks.next()
	for n := 0; err == nil && tick.Time < r.from; n++ {
		if n%1024 == 0 && ctx.Err() != nil {
			return false, ctx.Err()
		}
		if err = sym.skip(tick); err == nil {
			tick, sym, err = ticks.next()
		}
	}
	if err != nil && err != io.EOF {
		return false, err
	}
	if err := p.begin(ticks.seen, r.from); err != nil {
		return false, err
	}
	for played = err == nil; err == nil; tick, sym, err = ticks.next() {
		if err := p.play(ctx, sym, tick); err != nil {
			return true, err
		}
	}
	if err == io.EOF {
		err = nil
	}
	return played, err
}

// Close closes the files.
func (r *Replay) Close() (err error) {
	for _, in := range r.inputs {
		err = errors.Join(err, in.close())
	}
	r.inputs = nil
	return err
}
