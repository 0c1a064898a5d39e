//go:build !linux

package doctor

// ThisHost returns the host that the process runs on.
func ThisHost() Host { return Host{} }
