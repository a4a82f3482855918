// Package logqueue keeps a slow reader of the log from blocking those who write it, such as the control goroutine.
// It does not know the log's format.
package logqueue

import (
	"bytes"
	"io"
	"log/slog"
	"sync/atomic"
	"time"
)

const (
	capacity     = 4096 // lines
	closeTimeout = time.Second
)

// A Queue is a writer that never waits. It drops the lines for which it has no room.
type Queue struct {
	lines chan []byte // nil marks the end
	lost  atomic.Int64
	done  chan struct{}
}

// New returns a Queue that writes to w. Once w has caught up, the Queue tells direct how many lines it has dropped,
// so that logger must write to w itself.
func New(w io.Writer, direct *slog.Logger) *Queue {
	q := &Queue{lines: make(chan []byte, capacity), done: make(chan struct{})}
	go q.run(w, direct)
	return q
}

func (q *Queue) run(w io.Writer, direct *slog.Logger) {
	defer close(q.done)
	for line := range q.lines {
		if line == nil {
			return
		}
		_, _ = w.Write(line) // there is nowhere else to report a failure
		if len(q.lines) > 0 {
			continue
		}
		lost := q.lost.Swap(0)
		if lost > 0 {
			direct.Warn("the log was read too slowly", "lostLines", lost)
		}
	}
}

// Write queues one line, or drops it.
func (q *Queue) Write(line []byte) (int, error) {
	select {
	case q.lines <- bytes.Clone(line):
	default:
		q.lost.Add(1)
	}
	return len(line), nil
}

// Close gives the reader a moment to catch up. Lines that are written later are dropped.
func (q *Queue) Close() {
	go func() { q.lines <- nil }()
	select {
	case <-q.done:
	case <-time.After(closeTimeout):
	}
}
