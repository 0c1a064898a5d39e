package wire

import (
	"cmp"
	"runtime/debug"
	"sync"
)

// Release returns the version of this module, also in a program that only imports it.
var Release = sync.OnceValue(func() (version string) {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, m := range append([]*debug.Module{&info.Main}, info.Deps...) {
			if m.Path == "github.com/tickbus/tickbus" {
				version = m.Version
			}
		}
	}
	return cmp.Or(version, "(devel)")
})
