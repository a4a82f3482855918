package store

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"k8s.io/utils/ptr"

	"github.com/weir-lb/weir/k8s/internal/wakeup"
)

const (
	retryInterval = time.Second
	// After each save the Saver rests this many times as long, so that a large model under churn takes little of a core.
	restFactor = 20
)

// A Saver writes the latest Snapshot to disk on a goroutine of its own, so that no change waits for the disk.
type Saver struct {
	dir     string
	log     *slog.Logger
	wake    wakeup.Signal
	latest  atomic.Pointer[Snapshot]
	failure atomic.Pointer[string]
}

// NewSaver returns a Saver that writes to dir.
func NewSaver(dir string, log *slog.Logger) *Saver {
	return &Saver{dir: dir, log: log, wake: wakeup.New()}
}

// Offer replaces any Snapshot that is still waiting to be saved.
func (s *Saver) Offer(next *Snapshot) {
	s.latest.Store(next)
	s.wake.Send()
}

// Failure says why the last save failed. It is empty if that succeeded.
func (s *Saver) Failure() string { return ptr.Deref(s.failure.Load(), "") }

// Run saves until ctx ends, and then once more if a Snapshot is waiting.
func (s *Saver) Run(ctx context.Context) {
	var saved *Snapshot
	for stopping := false; !stopping; {
		select {
		case <-ctx.Done():
			stopping = true
		case <-s.wake:
		}
		next := s.latest.Load()
		if next == saved {
			continue
		}
		began := time.Now()
		err := save(s.dir, next)
		pause := restFactor * time.Since(began)
		s.record(err)
		if err == nil {
			saved = next
		} else {
			pause = max(pause, retryInterval)
			s.wake.Send()
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}

// record logs only the first of a run of failures.
func (s *Saver) record(err error) {
	if err == nil {
		s.failure.Store(nil)
		return
	}
	message := "cannot save the model, so a restart without the API server would serve an older one: " + err.Error()
	if previous := s.failure.Swap(&message); previous == nil {
		s.log.Error(message)
	}
}
