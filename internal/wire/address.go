package wire

import (
	"cmp"
	"os"
	"strings"

	"github.com/tickbus/tickbus/internal/message"
)

// maxPath is the room in a sockaddr_un.
const maxPath = 107

// SocketPath returns the socket for a distributor to listen on. The empty address
// is TICKBUS_ADDR, or else the user's default socket.
func SocketPath(address string) (string, error) {
	endpoints, err := Endpoints(address)
	switch {
	case err != nil:
		return "", err
	case len(endpoints) > 1:
		return "", message.Errorf(message.ErrInvalid, "a distributor has one socket, and %q names %d", orDefault(address), len(endpoints))
	case endpoints[0].Scheme != "unix":
		return "", message.Errorf(message.ErrInvalid, "bus address %q: a distributor's must be the path of a Unix socket; it takes TCP with --tcp", endpoints[0])
	}
	return endpoints[0].Target, nil
}

func orDefault(address string) string { return cmp.Or(address, os.Getenv("TICKBUS_ADDR")) }

func socketPath(path string, byDefault bool) (_ string, err error) {
	if byDefault {
		if path, err = defaultSocket(); err != nil {
			return "", err
		}
	}
	_, port, _ := strings.Cut(path, ":")
	switch {
	case isPort(port) && !strings.ContainsAny(path, `/\`):
		return "", message.Errorf(message.ErrInvalid, "bus address %q: put tcp:// or tls:// before a host and port", path)
	case path == "" || path[0] == '@':
		// An abstract socket has no permissions, so anyone could use it.
		return "", message.Errorf(message.ErrInvalid, "bus address %q: it must be the path of a Unix socket", path)
	case len(path) > maxPath:
		return "", message.Errorf(message.ErrInvalid, "bus address %q: a path of %d bytes is over the limit of %d for a Unix socket", path, len(path), maxPath)
	}
	return path, nil
}
