// Package shm wraps what Linux gives a shared-memory bus: sealed memory, passing
// descriptors, futex waits, locks that die with their holder, and CPU pinning.
// Applications use package client. Other systems have only [Private] memory.
//
// Nothing here has a name in the file system, so a crash leaves nothing behind.
// Every descriptor is close-on-exec. All functions may be called concurrently.
package shm
