// Package flowlog writes the fast path's records as JSON Lines. It knows nothing of which flows are logged.
package flowlog

import (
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
	tupleOf := func(ends [2]netip.AddrPort) tuple {
		return tuple{ends[0].Addr(), ends[0].Port(), ends[1].Addr(), ends[1].Port()}
	}
	l := line{version, r.Time.UTC(), "start", appliance, r.Owner, "ingress", model.IPProtocol(r.Protocol).Name(), tupleOf(r.Original), tupleOf(r.Translated), r.Resumed, nil}
	if r.Outbound {
		l.Direction = "egress"
	}
	if r.Ended != "" {
		l.Event, l.ending = "end", &ending{r.Ended, r.Duration.Round(time.Microsecond).Seconds(), r.Packets[0], r.Bytes[0], r.Packets[1], r.Bytes[1]}
	}
	return l
}

// A Writer may be used from any goroutine, and never waits.
type Writer struct {
	Path string // empty for standard output
	// Appliance returns the name for each line.
	Appliance func() string
	Log       *slog.Logger

	stale           atomic.Bool
	written, failed atomic.Uint64
}

// Run writes until stop is closed. It may block for ever before it sees that, as on a pipe that nobody reads.
func (w *Writer) Run(records <-chan fastpath.FlowRecord, stop <-chan struct{}) {
	var (
		out     output
		failing bool
	)
	defer out.close()
	for {
		select {
		case <-stop:
			return
		case r := <-records:
			if w.stale.Swap(false) {
				out.close()
			}
			err := out.write(w.Path, lineOf(r, w.Appliance()))
			if err == nil {
				w.written.Add(1)
			} else if w.failed.Add(1); !failing {
				w.Log.Error("cannot write the flow log, so its records are lost", "error", err)
			}
			failing = err != nil
		}
	}
}

// Reopen has the next record go to whatever file then has the Path, as after a rotation.
func (w *Writer) Reopen() { w.stale.Store(true) }

// Counts returns how many records were written, and how many could not be.
func (w *Writer) Counts() (written, failed uint64) { return w.written.Load(), w.failed.Load() }

type output struct {
	file *os.File
	torn bool // the last line may lack its end
}

func (o *output) write(path string, l line) (err error) {
	var to io.Writer = os.Stdout
	if path != "" {
		if o.file == nil {
			if o.file, err = os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600); err != nil {
				return err
			}
		}
		to = o.file
	}
	text, err := json.Marshal(l)
	if err != nil {
		return err
	}
	if text = append(text, '\n'); o.torn {
		text = append([]byte{'\n'}, text...)
	}
	n, err := to.Write(text)
	o.torn = err != nil && (o.torn || n > 0)
	return err
}

func (o *output) close() {
	if o.file != nil {
		_ = o.file.Close() // each write has had its own verdict
		o.file = nil
	}
}
