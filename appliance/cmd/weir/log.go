package main

import (
	"bytes"
	"errors"
	"io"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
)

const (
	queuedLines  = 4096
	flushTimeout = time.Second
)

// errLogged stands for one that is in the log already.
var errLogged = errors.New("see the log")

func logFormatFlag(cmd *cobra.Command) *string {
	return choiceFlag(cmd, "log-format", "", "text", jsonFormat)
}

func newLogger(w io.Writer, format string) *slog.Logger {
	if format == jsonFormat {
		return slog.New(slog.NewJSONHandler(w, nil))
	}
	return slog.New(slog.NewTextHandler(w, nil))
}

// A logQueue drops lines, and says how many, if their reader falls behind. The
// control goroutine logs, and must not wait for anybody.
type logQueue struct {
	lines chan []byte // nil asks for a flush
	lost  atomic.Int64
	done  chan struct{}
}

func newLogQueue(w io.Writer, format string) *logQueue {
	q := &logQueue{lines: make(chan []byte, queuedLines), done: make(chan struct{})}
	go func() {
		defer close(q.done)
		for line := <-q.lines; line != nil; line = <-q.lines {
			_, _ = w.Write(line) // there is nowhere else to say so
			if len(q.lines) > 0 {
				continue
			}
			if lost := q.lost.Swap(0); lost > 0 {
				newLogger(w, format).Warn("the log was read too slowly", "lostLines", lost)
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
