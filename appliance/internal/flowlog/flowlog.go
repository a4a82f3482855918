// Package flowlog writes the fast path's records as JSON Lines. It knows nothing of which flows are logged.
package flowlog

import (
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net/netip"
	"os"
	"sync/atomic"
	"time"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/fastpath"
)

// Within a version, fields are only ever added.
const version = 1

type line struct {
	Version    int       `json:"version"`
	Time       time.Time `json:"time"`
	Event      string    `json:"event"`
	Appliance  string    `json:"appliance"`
	Owner      string    `json:"owner"`
	Direction  string    `json:"direction"`
	Protocol   string    `json:"protocol"`
	Original   tuple     `json:"original"`
	Translated tuple     `json:"translated"`
	Resumed    bool      `json:"resumed,omitempty"`
	*ending
}

type tuple struct {
	Source          netip.Addr `json:"source"`
	SourcePort      uint16     `json:"sourcePort"`
	Destination     netip.Addr `json:"destination"`
	DestinationPort uint16     `json:"destinationPort"`
}

type ending struct {
	Reason       string  `json:"reason"`
	Seconds      float64 `json:"seconds"`
	Packets      uint64  `json:"packets"`
	Bytes        uint64  `json:"bytes"`
	ReplyPackets uint64  `json:"replyPackets"`
	ReplyBytes   uint64  `json:"replyBytes"`
}

func lineOf(r fastpath.FlowRecord, appliance string) line {
	l := line{
		Version:    version,
		Time:       r.Time.UTC(),
		Event:      "start",
		Appliance:  appliance,
		Owner:      r.Owner,
		Direction:  "ingress",
		Protocol:   model.IPProtocol(r.Protocol).Name(),
		Original:   tupleOf(r.Original),
		Translated: tupleOf(r.Translated),
		Resumed:    r.Resumed,
	}
	if r.Outbound {
		l.Direction = "egress"
	}
	if r.Ended != "" {
		l.Event = "end"
		l.ending = &ending{
			Reason:       r.Ended,
			Seconds:      r.Duration.Round(time.Microsecond).Seconds(),
			Packets:      r.Packets[0],
			Bytes:        r.Bytes[0],
			ReplyPackets: r.Packets[1],
			ReplyBytes:   r.Bytes[1],
		}
	}
	return l
}

func tupleOf(ends [2]netip.AddrPort) tuple {
	return tuple{ends[0].Addr(), ends[0].Port(), ends[1].Addr(), ends[1].Port()}
}

// A Writer writes the log. Its methods may be called from any goroutine, and only Run ever waits.
type Writer struct {
	Path string // empty for standard output
	// Appliance returns the name for each line.
	Appliance func() string
	Log       *slog.Logger

	reopen          atomic.Bool
	written, failed atomic.Uint64
}

// Run writes until ctx ends. It may block for ever before it sees that, as on a pipe that nobody reads.
func (w *Writer) Run(ctx context.Context, records <-chan fastpath.FlowRecord) {
	out := output{path: w.Path}
	defer out.close()
	failing := false
	for {
		select {
		case <-ctx.Done():
			return
		case r := <-records:
			reopen := w.reopen.Swap(false)
			if reopen {
				out.close()
			}
			err := out.write(lineOf(r, w.Appliance()))
			if err == nil {
				w.written.Add(1)
			} else {
				w.failed.Add(1)
			}
			if err != nil && !failing {
				w.Log.Error("cannot write the flow log, so its records are lost", "error", err)
			}
			failing = err != nil
		}
	}
}

// Reopen has the next record go to whatever file then has the Path, as after a rotation.
func (w *Writer) Reopen() { w.reopen.Store(true) }

// Counts returns how many records were written, and how many could not be.
func (w *Writer) Counts() (written, failed uint64) { return w.written.Load(), w.failed.Load() }

type output struct {
	path    string   // empty for standard output
	file    *os.File // nil until the first write, and after close
	partial bool     // a failed write may have left a line without its end
}

func (o *output) write(l line) error {
	to, err := o.open()
	if err != nil {
		return err
	}
	text, err := json.Marshal(l)
	if err != nil {
		return err
	}
	text = append(text, '\n')
	if o.partial {
		text = append([]byte{'\n'}, text...)
	}
	n, err := to.Write(text)
	o.partial = err != nil && (o.partial || n > 0)
	return err
}

func (o *output) open() (to io.Writer, err error) {
	if o.path == "" {
		return os.Stdout, nil
	}
	if o.file == nil {
		o.file, err = os.OpenFile(o.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	}
	return o.file, err
}

func (o *output) close() {
	if o.file != nil {
		_ = o.file.Close() // each write has reported its own error
		o.file = nil
	}
}
