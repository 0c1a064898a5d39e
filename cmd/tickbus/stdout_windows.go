package main

import (
	"errors"

	"golang.org/x/sys/windows"
)

// takesEscapes asks a console to, since it prints them by default.
func takesEscapes() bool {
	var mode uint32
	return windows.GetConsoleMode(windows.Stdout, &mode) == nil &&
		windows.SetConsoleMode(windows.Stdout, mode|windows.ENABLE_VIRTUAL_TERMINAL_PROCESSING) == nil
}

func readerGone(err error) bool {
	return errors.Is(err, windows.ERROR_NO_DATA) || errors.Is(err, windows.ERROR_BROKEN_PIPE)
}

// awaitReaderGone cannot tell, so the command ends at its next write.
func awaitReaderGone() bool { return false }

func inForeground() bool { return true }
