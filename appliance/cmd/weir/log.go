package main

import (
	"bytes"
	"io"
	"log/slog"
	"sync/atomic"
	"time"
)

const (
	queuedLines  = 4096
	flushTimeout = time.Second
)

// A logQueue drops lines, and says how many, if their reader falls behind. The
// control goroutine logs, and must not wait for anybody.
type logQueue struct {
	lines chan []byte // nil asks for a flush
	lost  atomic.Int64
	done  chan struct{}
}

func newLogQueue(w io.Writer) *logQueue {
	q := &logQueue{lines: make(chan []byte, queuedLines), done: make(chan struct{})}
	go func() {
		defer close(q.done)
		for line := <-q.lines; line != nil; line = <-q.lines {
			_, _ = w.Write(line) // there is nowhere else to say so
			if len(q.lines) > 0 {
				continue
			}
			if lost := q.lost.Swap(0); lost > 0 {
				slog.New(slog.NewTextHandler(w, nil)).Warn("the log was read too slowly", "lostLines", lost)
			}
		}
	}()
	return q
}

func (q *logQueue) Write(line []byte) (int, error) {
	select {
	case q.lines <- bytes.Clone(line):
	default:
		q.lost.Add(1)
	}
	return len(line), nil
}

// flush ends the queue, and gives its reader a moment to catch up.
func (q *logQueue) flush() {
	go func() { q.lines <- nil }()
	select {
	case <-q.done:
	case <-time.After(flushTimeout):
	}
}
