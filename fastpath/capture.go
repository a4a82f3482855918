package fastpath

import (
	"bytes"
	"errors"
	"sync/atomic"
	"time"

	"github.com/weir-lb/weir/fastpath/internal/flow"
	"github.com/weir-lb/weir/fastpath/internal/packet"
	"github.com/weir-lb/weir/fastpath/xsk"
)

// A Sighting is a packet as it arrived or as it left.
type Sighting struct {
	Time      time.Time `json:"time"`
	Interface string    `json:"interface"`
	Sent      bool      `json:"sent,omitempty"`
	Drop      string    `json:"drop,omitempty"` // why one that arrived went no further
	Length    int       `json:"length"`
	Frame     []byte    `json:"frame"` // its start, if it is longer than the Capture's snap length
}

// A CaptureSpec says which packets are wanted, and how many bytes of each.
type CaptureSpec struct {
	Filter    Filter
	Snap      int
	OnlyDrops bool
}

// A Capture has the workers tell of some packets. They never wait for its reader.
type Capture struct {
	spec      CaptureSpec
	sightings chan Sighting
	missed    atomic.Uint64
}

const queuedSightings = 4096

// Sightings is never closed.
func (c *Capture) Sightings() <-chan Sighting { return c.sightings }

// Missed counts those for which the reader was too slow.
func (c *Capture) Missed() uint64 { return c.missed.Load() }

// StartCapture begins one. Until StopCapture, the express lane leaves the flows that may match to the workers.
func (f *Forwarder) StartCapture(spec CaptureSpec) (*Capture, error) {
	c := &Capture{spec: spec, sightings: make(chan Sighting, queuedSightings)}
	if !f.pool.capture.CompareAndSwap(nil, c) {
		return nil, errors.New("another capture is running; end that one first")
	}
	if spec.OnlyDrops { // the lane drops nothing
		return c, nil
	}
	if err := f.pool.lane.watch(&spec.Filter); err != nil {
		return nil, errors.Join(err, f.StopCapture())
	}
	return c, nil
}

// StopCapture does nothing if none is running.
func (f *Forwarder) StopCapture() error {
	f.pool.capture.Store(nil)
	return f.pool.lane.watch(nil)
}

func (c *Capture) sighting(port *port, frame []byte) Sighting {
	return Sighting{Interface: port.device.Attrs().Name, Length: len(frame), Frame: bytes.Clone(frame[:min(len(frame), c.spec.Snap)])}
}

func (c *Capture) report(s Sighting) {
	s.Time = time.Now()
	select {
	case c.sightings <- s:
	default:
		c.missed.Add(1)
	}
}

// A tap is a worker's side of a Capture.
type tap struct {
	capture *Capture // nil unless what the packet in hand turns into is to be told of
	arrived []byte
	tuples  []packet.Tuple
	left    []Sighting
}

// serveTapped takes the packets one at a time, so that each drop is known to be that one's.
func (w *worker) serveTapped(c *Capture, frames []xsk.Frame, port *port, wiring *wiring, now time.Duration) {
	e, t := w.engine, &w.tap
	for len(frames) > 0 {
		t.arrived = t.arrived[:0]
		parts := 0
		for more := true; more; parts++ {
			t.arrived, more = append(t.arrived, w.umem.Bytes(frames[parts])...), frames[parts].More()
		}
		before := e.count.drops
		n := w.load(frames[:parts], port)
		frames = frames[parts:]
		t.identify(e, n)
		if e.process(n, port.unfinished, now); n > 0 && e.jobs[0].Found {
			t.tuples = append(t.tuples, e.jobs[0].Tuple, e.jobs[0].Flow.Other) // a later fragment has its ports only now
		}
		wanted := c.spec.Filter.matches(t.tuples...)
		if wanted && !c.spec.OnlyDrops {
			t.capture = c
		}
		w.finish(n, wiring, now)
		if drop := e.droppedSince(&before); wanted && (drop != "" || !c.spec.OnlyDrops) {
			s := c.sighting(port, t.arrived)
			s.Drop = drop
			c.report(s)
		}
		t.flush()
	}
}

// identify notes the tuples of the first job, if there is one, before the engine changes it or its flow.
func (t *tap) identify(e *engine, jobs int) {
	p := packet.Packet{Frame: t.arrived}
	if jobs > 0 {
		p.Frame = e.jobs[0].Frame // without its tag
	}
	kind := p.Parse(p.DstMAC())
	if t.tuples = append(t.tuples[:0], p.Tuple); kind == packet.Error {
		if quote, ok := p.Quote(); ok {
			t.tuples = append(t.tuples, quote.Tuple)
		}
	}
	var f flow.Flow
	if e.flows.Find(&p.Tuple, e.flows.Hash(&p.Tuple), &f) {
		t.tuples = append(t.tuples, f.Other)
	} else if s := e.current.Load().serviceFor(&p.Tuple); s != nil && s.leaves(&p.Tuple) {
		p.Tuple.Set(p.Tuple.Src().At(s.exit.endpoint), p.Tuple.Dst())
		t.tuples = append(t.tuples, p.Tuple)
	}
}

func (t *tap) sent(port *port, frame []byte) {
	s := t.capture.sighting(port, frame)
	s.Sent = true
	t.left = append(t.left, s)
}

func (t *tap) flush() {
	for _, s := range t.left {
		t.capture.report(s)
	}
	t.capture, t.left = nil, nil
}
