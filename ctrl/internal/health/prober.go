package health

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/netip"
	"sync"
	"syscall"
	"time"

	"github.com/weir-lb/weir/ctrl/internal/detour"
)

// Probes queue in lanes, by their last result, so that neither a wave of new
// backends nor a mass of silent ones delays those that are serving.
const (
	laneNew = iota
	laneAnswering
	laneWaiting // it passes, but only by its timeout
	laneSilent
	lanes

	// No more probes than this have a socket at once, in each lane.
	maxRunning = 256
)

// A Result is a new Verdict.
type Result struct {
	Probe   Probe
	Verdict Verdict
}

// A Prober runs probes. An idle one costs a timer, and no goroutine.
type Prober struct {
	ctx     context.Context
	results chan Result
	detours detour.Dialer

	mu    sync.Mutex
	tasks map[Probe]*task
	lanes [lanes]lane
}

type task struct {
	probe Probe
	owner netip.Addr
	ctx   context.Context
	stop  context.CancelFunc
	tally tally
	lane  int
	timer *time.Timer
}

// NewProber returns a Prober that works until ctx ends.
func NewProber(ctx context.Context) *Prober {
	p := &Prober{ctx: ctx, results: make(chan Result, maxRunning), tasks: make(map[Probe]*task)}
	context.AfterFunc(ctx, p.detours.Close)
	return p
}

// Results must be drained.
func (p *Prober) Results() <-chan Result { return p.results }

// Start runs probe at once, and then at its interval. Its results count against the verdict so far.
// While probes queue, their owners take turns.
func (p *Prober) Start(probe Probe, sofar Verdict, owner netip.Addr) {
	p.mu.Lock()
	defer p.mu.Unlock()
	t := &task{probe: probe, owner: owner, tally: tally{Verdict: sofar}}
	t.ctx, t.stop = context.WithCancel(p.ctx)
	p.tasks[probe] = t
	t.timer = time.AfterFunc(0, func() { p.enqueue(t) })
}

// Stop ends a probe that was started. One last Result may still arrive.
func (p *Prober) Stop(probe Probe) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.tasks[probe].timer.Stop()
	p.tasks[probe].stop()
	delete(p.tasks, probe)
}

func (p *Prober) enqueue(t *task) {
	p.mu.Lock()
	defer p.mu.Unlock()
	l := &p.lanes[t.lane]
	if l.push(t); l.running < maxRunning {
		l.running++
		go p.work(l)
	}
}

func (p *Prober) next(l *lane) *task {
	p.mu.Lock()
	defer p.mu.Unlock()
	for t := l.pop(); t != nil; t = l.pop() {
		if t.ctx.Err() == nil {
			return t
		}
	}
	l.running--
	return nil
}

func (p *Prober) work(l *lane) {
	for t := p.next(l); t != nil; t = p.next(l) {
		started, before, first := time.Now(), t.tally.Verdict, t.lane == laneNew
		failure := t.probe.run(t.ctx, &p.detours)
		if t.lane = laneAnswering; errors.Is(failure, errUnrefused) {
			t.lane, failure = laneWaiting, nil
		} else if errors.Is(failure, errTimeout) || errors.Is(failure, syscall.EHOSTUNREACH) {
			t.lane = laneSilent
		}
		t.tally.add(failure, t.probe.Check.Timing)
		if t.ctx.Err() != nil {
			continue
		}
		if t.tally.Verdict != before {
			select {
			case p.results <- Result{t.probe.Key(), t.tally.Verdict}:
			case <-p.ctx.Done():
				return
			}
		}
		t.timer.Reset(pause(t.probe.Check.Interval, first) - time.Since(started))
	}
}

// pause returns the time from one probe to the next. Probes that began together
// spread over the whole interval at once, and the jitter keeps them from falling into step.
func pause(interval time.Duration, first bool) time.Duration {
	if first {
		return rand.N(interval)
	}
	return interval - interval/10 + rand.N(interval/5)
}
