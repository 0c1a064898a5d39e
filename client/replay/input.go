package replay

import (
	"context"
	"io"
	"os"
	"slices"
	"time"

	"github.com/tickbus/tickbus/client/tickfile"
	"github.com/tickbus/tickbus/internal/message"
)

// input is one file's place in the merge.
type input struct {
	name    string
	reader  *tickfile.Reader
	pipe    *os.File // a named pipe or device, which reader does not close
	head    *tickfile.Tick
	ended   bool
	order   int       // among the inputs
	symbols []*symbol // by Tick.TopicIndex
}

func (r *Replay) openFiles(ctx context.Context, paths []string) error {
	var opened []os.FileInfo
	for i, path := range paths {
		var info os.FileInfo
		if path != "-" {
			var err error
			if info, err = os.Stat(path); err != nil {
				return message.Errorf(err, "%s: %v", path, err.(*os.PathError).Err)
			}
		}
		if slices.Contains(paths[:i], path) || slices.ContainsFunc(opened, func(other os.FileInfo) bool { return os.SameFile(info, other) }) {
			continue
		}
		in := &input{name: path, order: i}
		r.inputs = append(r.inputs, in)
		if err := r.openFile(ctx, in, info); err != nil {
			return err
		}
		for _, name := range in.reader.Files() {
			if info, err := os.Stat(name); err == nil {
				opened = append(opened, info)
			}
		}
	}
	return nil
}

// openFile is given no info for standard input.
func (r *Replay) openFile(ctx context.Context, in *input, info os.FileInfo) (err error) {
	source := r.options.Stdin
	switch {
	case info != nil && (info.Mode().IsRegular() || info.IsDir()):
		in.reader, err = tickfile.Open(in.name, r.options.Options)
		return err
	case r.options.Loop:
		return message.Errorf(message.ErrInvalid, "%s: --loop needs a file that can be read again, not a pipe", in.name)
	case info != nil:
		if in.pipe, err = openPipe(ctx, in.name); err != nil {
			return err
		}
		defer context.AfterFunc(ctx, func() { interrupt([]*input{in}) })()
		source = in.pipe
	case source == nil:
		return message.Errorf(message.ErrInvalid, `the file "-" needs Options.Stdin`)
	}
	in.reader, err = tickfile.NewReader(stream{source, r}, in.name, r.options.Options)
	return err
}

// openPipe gives up when ctx ends, since opening a named pipe waits for its writer.
func openPipe(ctx context.Context, path string) (*os.File, error) {
	type result struct {
		file *os.File
		err  error
	}
	opened := make(chan result)
	go func() {
		file, err := os.Open(path)
		select {
		case opened <- result{file, err}:
		case <-ctx.Done():
			_ = file.Close() // nobody is left to tell
		}
	}()
	select {
	case r := <-opened:
		return r.file, r.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// interrupt makes reads of pipes fail, from any goroutine.
func interrupt(inputs []*input) {
	for _, in := range inputs {
		if in.pipe != nil {
			_ = in.pipe.SetReadDeadline(time.Now()) // a device that has no deadlines does not wait
		}
	}
}

func (in *input) close() error {
	if in.pipe != nil {
		_ = in.pipe.Close() // it was only read
	}
	if in.reader == nil {
		return nil
	}
	return in.reader.Close()
}

// stream is an input that may keep the replay waiting, so subscribers get the
// open batch before each read.
type stream struct {
	source io.Reader
	replay *Replay
}

func (s stream) Read(buf []byte) (int, error) {
	if p := s.replay.player; p != nil {
		if err := p.flush(); err != nil {
			return 0, err
		}
	}
	return s.source.Read(buf)
}
