package health

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"
)

// No more probes than this have a socket at once. The others queue.
const maxRunning = 512

// A Result is a new Verdict.
type Result struct {
	Probe   Probe
	Verdict Verdict
}

// A Prober runs probes. An idle one costs a timer, and no goroutine.
type Prober struct {
	ctx     context.Context
	results chan Result

	mu      sync.Mutex
	tasks   map[Probe]*task
	due     []*task
	running int
}

type task struct {
	probe Probe
	tally tally
	timer *time.Timer
}

// NewProber returns a Prober that works until ctx ends.
func NewProber(ctx context.Context) *Prober {
	return &Prober{ctx: ctx, results: make(chan Result, maxRunning), tasks: make(map[Probe]*task)}
}

// Results must be drained.
func (p *Prober) Results() <-chan Result { return p.results }

// Start runs probe at once, and then at its interval.
func (p *Prober) Start(probe Probe) {
	p.mu.Lock()
	defer p.mu.Unlock()
	t := &task{probe: probe}
	p.tasks[probe] = t
	t.timer = time.AfterFunc(0, func() { p.enqueue(t) })
}

// Stop ends a probe that was started. One last Result may still arrive.
func (p *Prober) Stop(probe Probe) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.tasks[probe].timer.Stop()
	delete(p.tasks, probe)
}

func (p *Prober) enqueue(t *task) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.due = append(p.due, t)
	if p.running < maxRunning {
		p.running++
		go p.work()
	}
}

func (p *Prober) next() *task {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.due) > 0 {
		t := p.due[0]
		if p.due = p.due[1:]; p.tasks[t.probe] == t {
			return t
		}
	}
	p.running--
	return nil
}

func (p *Prober) work() {
	for t := p.next(); t != nil; t = p.next() {
		started, before := time.Now(), t.tally.Verdict
		t.tally.add(t.probe.run(p.ctx), t.probe.Check.Timing)
		if p.ctx.Err() != nil {
			return
		}
		if t.tally.Verdict != before {
			select {
			case p.results <- Result{t.probe, t.tally.Verdict}:
			case <-p.ctx.Done():
				return
			}
		}
		t.timer.Reset(pause(t.probe.Check.Interval, !before.Known) - time.Since(started))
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
