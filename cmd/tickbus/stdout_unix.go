//go:build unix

package main

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

func takesEscapes() bool { return term.IsTerminal(unix.Stdout) }

func readerGone(err error) bool { return errors.Is(err, unix.EPIPE) }

// awaitReaderGone returns true once a pipe on standard output has no reader, or false if it cannot tell.
func awaitReaderGone() bool {
	fds := []unix.PollFd{{Fd: int32(unix.Stdout)}}
	_, err := unix.Poll(fds, -1)
	for err == unix.EINTR {
		_, err = unix.Poll(fds, -1)
	}
	return fds[0].Revents&unix.POLLERR != 0
}

// inForeground is false for a job started with &, whose bar would draw over the prompt.
func inForeground() bool {
	group, err := unix.IoctlGetInt(int(os.Stderr.Fd()), unix.TIOCGPGRP)
	return err != nil || int32(group) == int32(unix.Getpgrp())
}
