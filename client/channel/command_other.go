//go:build !linux

package channel

import (
	"os"
	"os/exec"
)

func tie(*exec.Cmd) {}

func kill(p *os.Process) { _ = p.Kill() } // fails only if it has gone

func hasBytes(*os.File) bool { return false }
