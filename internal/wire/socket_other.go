//go:build !linux

package wire

import "github.com/tickbus/tickbus/internal/message"

func defaultSocket() (string, error) {
	return "", message.Errorf(message.ErrInvalid, "a bus runs only on Linux; name one with --bus or TICKBUS_ADDR, as tls://HOST:PORT or tcp://HOST:PORT")
}
