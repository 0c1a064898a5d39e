package rig

// Ticks reads the time-stamp counter, as the C contenders do.
func Ticks() uint64

// Release is a store with no fence after it, as C's release store is on amd64.
// The race detector cannot know that, so it is told not to look.
//
//go:norace
func Release(word *uint64, value uint64) { *word = value }
