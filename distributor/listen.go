package distributor

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tickbus/tickbus/internal/message"
	"github.com/tickbus/tickbus/internal/wire"
)

func listen(address, group string) (*net.UnixListener, error) {
	path, err := wire.SocketPath(address)
	if err != nil {
		return nil, err
	}
	if group != "" && address == "" && os.Getenv("TICKBUS_ADDR") == "" {
		return nil, message.Errorf(message.ErrInvalid, "the default socket's directory is private; to share with group %q, name another socket with --bus", group)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, fmt.Errorf("making the socket's directory: %w", err)
	}
	defer lockDirectory(filepath.Dir(path))()
	if err := removeDeadSocket(path); err != nil {
		return nil, err
	}
	// A socket's mode before bind is its file's, so it is never open to others.
	config := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) (err error) {
		return errors.Join(raw.Control(func(fd uintptr) { err = unix.Fchmod(int(fd), 0o600) }), err)
	}}
	listener, err := config.Listen(context.Background(), "unix", path)
	if err != nil {
		return nil, err
	}
	if group != "" {
		if err := share(path, group); err != nil {
			return nil, errors.Join(fmt.Errorf("sharing the socket with group %q: %w", group, err), listener.Close())
		}
	}
	return listener.(*net.UnixListener), nil
}

// lockDirectory keeps two distributors that start together from each removing
// the other's socket, and leaves no lock file. Anyone can lock a directory such
// as /tmp, so after a second it goes on without.
func lockDirectory(dir string) (unlock func()) {
	f, err := os.Open(dir)
	if err != nil {
		return func() {}
	}
	for try := 0; try < 200 && unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB) == unix.EWOULDBLOCK; try++ {
		time.Sleep(5 * time.Millisecond)
	}
	return func() { _ = f.Close() }
}

func removeDeadSocket(path string) error {
	info, err := os.Lstat(path)
	if err != nil {
		return nil // absent; or bind will say what is wrong
	}
	if info.Mode().Type() != os.ModeSocket {
		return fmt.Errorf("%s exists and is not a socket; name another with --bus", path)
	}
	conn, err := net.Dial("unix", path)
	switch {
	case errors.Is(err, unix.ECONNREFUSED):
		return os.Remove(path)
	case err == nil:
		_ = conn.Close()
	case !errors.Is(err, unix.EAGAIN): // a full backlog is a live listener's
		return fmt.Errorf("checking the socket that is there: %w", err)
	}
	return fmt.Errorf("%w on %s; stop it, or name another socket with --bus", ErrInUse, path)
}

func share(path, group string) error {
	gid, err := strconv.Atoi(group)
	if err != nil {
		g, err := user.LookupGroup(group)
		if err != nil {
			return err
		}
		if gid, err = strconv.Atoi(g.Gid); err != nil {
			return err
		}
	}
	if err := os.Chown(path, -1, gid); err != nil {
		return err
	}
	return os.Chmod(path, 0o660)
}
