//go:build !amd64

package rig

import (
	"sync/atomic"
	"time"
)

// Ticks reads a clock that all processes share, as the C contenders do.
func Ticks() uint64 { return uint64(time.Now().UnixNano()) }

// Release makes earlier stores visible before this one.
func Release(word *uint64, value uint64) { atomic.StoreUint64(word, value) }
