//go:build unix && !linux

package wire

func lowWaterWakes() bool { return false }
