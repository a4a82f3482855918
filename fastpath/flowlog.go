package fastpath

import (
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/weir-lb/weir/fastpath/internal/firewall"
	"github.com/weir-lb/weir/fastpath/internal/flow"
	"github.com/weir-lb/weir/fastpath/internal/limit"
	"github.com/weir-lb/weir/fastpath/internal/mapped"
)

// A FlowLog says which records a Guard wants.
type FlowLog struct {
	Start, End bool
	// Filter allows the flows that are to be logged.
	Filter           []Rule
	PerSecond, Burst int
}

// A FlowRecord tells of the start or the end of a flow.
type FlowRecord struct {
	Time     time.Time
	Owner    string
	Outbound bool
	// Resumed says that the flow is older than the counters: it began before the log did, or in another process.
	Resumed  bool
	Protocol uint8
	// These are a source and a destination. A ping has its id as its source port.
	Original, Translated [2]netip.AddrPort

	// Ended is why, or empty at the start.
	Ended    string
	Duration time.Duration
	// These count from the end that began the flow, and then to it.
	Packets, Bytes [2]uint64
}

// FlowLogStats counts the records that were lost.
type FlowLogStats struct {
	RateLimited uint64 `json:"rateLimited"`
	Overflowed  uint64 `json:"overflowed"` // they were not read in time
}

// FlowLog never makes a worker wait, and is never closed.
func (f *Forwarder) FlowLog() <-chan FlowRecord { return f.publisher.log.records }

type logRules struct {
	FlowLog
	owner  string
	filter *firewall.Firewall
	bucket *limit.Policer
}

// newLogRules keeps the bucket of old, which may be nil, if that has the same rate.
func newLogRules(g *Guard, old *logRules) *logRules {
	if g.Log == nil {
		return nil
	}
	r := &logRules{*g.Log, g.Name, firewall.New(g.Log.Filter), limit.NewPolicer(float64(g.Log.PerSecond), float64(g.Log.Burst))}
	if old != nil && old.PerSecond == r.PerSecond && old.Burst == r.Burst {
		r.bucket = old.bucket
	}
	return r
}

const queuedRecords = 4096

// flowLog is shared by all who add and remove flows.
type flowLog struct {
	attendants *attendants
	tallies    []tally // by slot; they cost memory only once they are used
	used       atomic.Bool
	records    chan FlowRecord

	rateLimited, overflowed atomic.Uint64
}

func newFlowLog(slots int, all *attendants) (l *flowLog, err error) {
	l = &flowLog{attendants: all, records: make(chan FlowRecord, queuedRecords)}
	l.tallies, err = mapped.New[tally](l, slots)
	return l, err
}

// A tally is what the log knows of the flow in one slot.
type tally struct {
	state          atomic.Uint32 // the slot's sequence number, over a phase
	resumed        bool
	began          time.Duration
	last           atomic.Int64
	packets, bytes [2]atomic.Uint64 // by side
	flow           flow.Copy
}

// The phases of a tally.
const (
	tallying = iota + 1
	filtered
	finished
	phaseBits = 2
)

// tally counts j, and reports whether its flow's end is yet to be told of.
func (l *flowLog) tally(j *job, a *attendant, now time.Duration) bool {
	slot, sequence, tracked := j.Flow.Place()
	if !tracked {
		return false
	}
	t, side := &l.tallies[slot], j.Flow.Side()
	state, own := t.state.Load(), sequence<<phaseBits
	// A reset is not final, so a flow may go on after its end.
	if state == 0 || state>>phaseBits != sequence || state == own|finished {
		if !j.Flow.Status().State().Open() || !t.state.CompareAndSwap(state, own|filtered) {
			return false
		}
		l.begin(t, own, j, a, now)
	}
	if t.state.Load() != own|tallying {
		return false
	}
	t.packets[side].Add(1)
	t.bytes[side].Add(uint64(j.Len()))
	t.last.Store(int64(now))
	return true
}

// begin needs t to be filtered, which keeps others off it.
func (l *flowLog) begin(t *tally, own uint32, j *job, a *attendant, now time.Duration) {
	side, status := j.Flow.Side(), j.Flow.Status()
	t.flow.Tuples[side], t.flow.Tuples[side^1], t.flow.Target, t.flow.Status = j.Tuple, j.Flow.Other, j.Flow.Target, status
	if !a.meter.log.filter.Allows(&t.flow.Tuples[flow.Client], a.outbound) {
		return
	}
	t.began, t.resumed = now, side != flow.Client || status.State() != flow.First(j.Tuple.Protocol(), 0).State()
	for side := range t.packets {
		t.packets[side].Store(0)
		t.bytes[side].Store(0)
	}
	t.last.Store(int64(now))
	l.emit(t, "")
	t.state.CompareAndSwap(own|filtered, own|tallying)
}

// finish tells of a flow that its own packets have closed.
func (l *flowLog) finish(f *flow.Flow) {
	slot, sequence, _ := f.Place()
	if t := &l.tallies[slot]; t.state.CompareAndSwap(sequence<<phaseBits|tallying, sequence<<phaseBits|finished) {
		l.emit(t, flow.Finished.String())
	}
}

// remove tells of a flow that is leaving its slot, or has lapsed.
func (l *flowLog) remove(slot uint32, why flow.Cause) {
	if t := &l.tallies[slot]; t.state.Load() != 0 && t.state.Swap(0)%(1<<phaseBits) == tallying {
		l.emit(t, why.String())
	}
}

func (l *flowLog) emit(t *tally, ended string) {
	a := l.attendants.find(t.flow.Target)
	if a == nil || a.meter == nil || a.meter.log == nil {
		return
	}
	rules := a.meter.log
	if ended == "" && !rules.Start || ended != "" && !rules.End {
		return
	}
	if !rules.bucket.Allow(1, monotonic()) {
		l.rateLimited.Add(1)
		return
	}
	f, _ := describe(&t.flow, 0)
	if !f.Source.IsValid() {
		f.Source = f.Client
	}
	select {
	case l.records <- FlowRecord{
		Time: time.Now(), Owner: rules.owner, Outbound: a.outbound, Resumed: t.resumed, Protocol: f.Protocol,
		Original: [2]netip.AddrPort{f.Client, f.VIP}, Translated: [2]netip.AddrPort{f.Source, f.Backend},
		Ended: ended, Duration: time.Duration(t.last.Load()) - t.began,
		Packets: [2]uint64{t.packets[0].Load(), t.packets[1].Load()}, Bytes: [2]uint64{t.bytes[0].Load(), t.bytes[1].Load()},
	}:
	default:
		l.overflowed.Add(1)
	}
}
