package channel

import (
	"os"
	"os/exec"
	"syscall"
)

// tie has a program die with this process, lest it commit an old batch after its
// successor has taken newer ones. Its own group lets kill reach its children.
func tie(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
}

func kill(p *os.Process) {
	_ = syscall.Kill(-p.Pid, syscall.SIGKILL) // either fails only if it has gone
	_ = p.Kill()
}
