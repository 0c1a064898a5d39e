package wire

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
)

// MinSecret is the fewest bytes in a client's secret.
const MinSecret = 16

// ClientID returns the id of the client that keeps a secret.
func ClientID(secret []byte) string {
	sum := sha256.Sum256(secret)
	return hex.EncodeToString(sum[:16])
}

// RandomID returns a number that is not 0, for a source, a watch or a distributor.
func RandomID() uint64 {
	var b [8]byte
	for b == [8]byte{} {
		rand.Read(b[:])
	}
	return binary.LittleEndian.Uint64(b[:])
}
