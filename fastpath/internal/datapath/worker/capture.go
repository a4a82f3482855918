package worker

import (
	"bytes"
	"sync/atomic"
	"time"

	"github.com/weir-lb/weir/fastpath/internal/datapath/netdev"
	"github.com/weir-lb/weir/fastpath/internal/packet"
	"github.com/weir-lb/weir/fastpath/internal/record"
	"github.com/weir-lb/weir/fastpath/xsk"
)

// A CapturedPacket is a packet as it arrived or as it left.
type CapturedPacket struct {
	Time      time.Time `json:"time"`
	Interface string    `json:"interface"`
	Sent      bool      `json:"sent,omitempty"`
	Drop      string    `json:"drop,omitempty"` // why one that arrived went no further
	Length    int       `json:"length"`
	Frame     []byte    `json:"frame"` // its start, if it is longer than the snap length
}

// A CaptureSpec says which packets are wanted, and how many bytes of each.
type CaptureSpec struct {
	Filter    record.Filter
	Snap      int
	OnlyDrops bool
}

// A Capture has the workers copy some packets. They never wait for its reader.
type Capture struct {
	spec    CaptureSpec
	packets chan CapturedPacket
	missed  atomic.Uint64
}

const captureQueueLen = 4096

// NewCapture returns one that runs once it is in Shared.
func NewCapture(spec CaptureSpec) *Capture {
	return &Capture{spec: spec, packets: make(chan CapturedPacket, captureQueueLen)}
}

// Packets is never closed.
func (c *Capture) Packets() <-chan CapturedPacket { return c.packets }

// Missed counts the packets for which the reader was too slow.
func (c *Capture) Missed() uint64 { return c.missed.Load() }

func (c *Capture) copy(port *netdev.Port, frame []byte) CapturedPacket {
	return CapturedPacket{
		Interface: port.Device.Attrs().Name,
		Length:    len(frame),
		Frame:     bytes.Clone(frame[:min(len(frame), c.spec.Snap)]),
	}
}

func (c *Capture) report(p CapturedPacket) {
	p.Time = time.Now()
	select {
	case c.packets <- p:
	default:
		c.missed.Add(1)
	}
}

// A tap is a worker's side of a Capture.
type tap struct {
	capture *Capture // nil unless what the packet in hand turns into is wanted
	arrived []byte
	tuples  []packet.Tuple
	left    []CapturedPacket
}

func (t *tap) sent(port *netdev.Port, frame []byte) {
	p := t.capture.copy(port, frame)
	p.Sent = true
	t.left = append(t.left, p)
}

// serveCaptured takes the packets one at a time, so that each drop is known to be that one's.
func (w *Worker) serveCaptured(c *Capture, frames []xsk.Frame, q queue, now time.Duration) {
	for len(frames) > 0 {
		parts := chainLen(frames)
		w.captureOne(c, frames[:parts], q, now)
		frames = frames[parts:]
	}
}

func (w *Worker) captureOne(c *Capture, chain []xsk.Frame, q queue, now time.Duration) {
	e, t := w.engine, &w.tap
	t.arrived = t.arrived[:0]
	for _, f := range chain {
		t.arrived = append(t.arrived, w.group.umem.Bytes(f)...)
	}
	before := e.Count.Drops

	n := w.load(chain, q.port)
	j := &e.Jobs[0]
	untagged := t.arrived
	if n > 0 {
		untagged = j.Frame
	}
	t.tuples = e.AppendTuples(t.tuples[:0], untagged)
	e.Process(n, q.virtual, now)
	if n > 0 && j.Found {
		t.tuples = append(t.tuples, j.Tuple, j.Flow.Other) // a later fragment has its ports only now
	}

	wanted := record.Matches(&c.spec.Filter, t.tuples)
	if wanted && !c.spec.OnlyDrops {
		t.capture = c
	}
	w.finish(n, now)

	drop := e.Count.Drops.Since(&before)
	if wanted && (drop != "" || !c.spec.OnlyDrops) {
		p := c.copy(q.port, t.arrived)
		p.Drop = drop
		c.report(p)
	}
	for _, p := range t.left {
		c.report(p)
	}
	t.capture = nil
	t.left = nil
}
