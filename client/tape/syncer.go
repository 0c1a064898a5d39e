package tape

import (
	"errors"
	"os"
	"sync/atomic"
)

// syncer waits for the disk on a goroutine of its own, so that a recorder does not.
type syncer struct {
	jobs chan syncJob
	done chan struct{}
	err  atomic.Pointer[error] // the first
}

type syncJob struct {
	file  *os.File
	close bool
}

// maxSyncJobs bounds the finished files that are still open. Past it, rolling waits.
const maxSyncJobs = 8

func newSyncer(folder string) *syncer {
	s := &syncer{jobs: make(chan syncJob, maxSyncJobs), done: make(chan struct{})}
	go func() {
		defer close(s.done)
		var named *os.File // the latest file whose name is on the disk
		for job := range s.jobs {
			err := job.file.Sync()
			if job.close {
				err = errors.Join(err, job.file.Close())
			}
			if err != nil {
				s.err.CompareAndSwap(nil, &err)
			}
			if named != job.file {
				named = job.file
				syncFolder(folder)
			}
		}
	}()
	return s
}

// syncFolder does its best: not every system can.
func syncFolder(path string) {
	if folder, err := os.Open(path); err == nil {
		_, _ = folder.Sync(), folder.Close()
	}
}

// offer reports false if the disk is still busy with earlier work.
func (s *syncer) offer(file *os.File) bool {
	if len(s.jobs) > 0 {
		return false
	}
	s.jobs <- syncJob{file: file}
	return true
}

// finish takes a file over, to close it.
func (s *syncer) finish(file *os.File) { s.jobs <- syncJob{file, true} }

func (s *syncer) failure() error {
	if err := s.err.Load(); err != nil {
		return *err
	}
	return nil
}

func (s *syncer) close() error {
	close(s.jobs)
	<-s.done
	return s.failure()
}
