package health

import (
	"runtime"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weir-lb/weir/ctrl/internal/dsrprobe"
)

// Probes queue in lanes, by what is known of their backends, so that neither a wave of new
// backends nor a mass of silent ones delays those that are serving.
const (
	laneNew = iota
	laneAnswering
	laneWaiting // it passes, but only by its timeout
	laneSilent
	lanes
)

const (
	// A probe needs one of its lane's slots to start, which spreads out a wave of them.
	laneSlots = 256
	// After this long it is only waiting, which costs no CPU, and gives the slot up.
	slotTime = 10 * time.Millisecond

	// A VIP has no more in flight in one lane, so that under DSR each lane finds a port.
	mostOfOwner = dsrprobe.Ports / lanes
	mostSockets = 16384
)

// socketLimit is how many probes may be in flight: they get a quarter of the process's descriptors.
func socketLimit() int {
	var files unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &files) != nil {
		return mostSockets
	}
	return int(min(mostSockets, files.Cur/4))
}

func (p *Prober) enqueue(t *task) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lanes[t.lane].push(t)
	p.dispatch()
}

// dispatch starts every probe that may start. The caller holds the lock.
func (p *Prober) dispatch() {
	for l := p.nextLane(); l != nil; l = p.nextLane() {
		s := l.first()
		t := l.pop()
		if t.ctx.Err() != nil {
			l.land(s)
			continue
		}
		l.slots++
		p.inFlight++
		go p.fly(t, l, s)
	}
}

// nextLane returns the lane of the probe that goes next, or nil if none may.
func (p *Prober) nextLane() *lane {
	var next *lane
	fewest := mostOfOwner
	for _, i := range [...]int{laneAnswering, laneWaiting, laneNew, laneSilent} {
		l := &p.lanes[i]
		if s := l.first(); s != nil && s.inFlight < fewest && l.slots < laneSlots {
			next, fewest = l, s.inFlight
		}
	}
	if p.sockets-p.inFlight <= p.keptFrom(fewest) {
		return nil
	}
	return next
}

// keptFrom returns how many sockets an owner with so many in flight must leave to those with fewer.
// An owner's first probe may take the last socket, its second leaves a sixth, and its hundredth about half.
func (p *Prober) keptFrom(inFlight int) int {
	return inFlight + p.sockets/2*inFlight/(inFlight+2)
}

// fly runs a probe that has been given a slot and a socket, and gives those back.
func (p *Prober) fly(t *task, l *lane, s *share) {
	freeSlot := sync.OnceFunc(func() { l.slots-- })
	timer := time.AfterFunc(slotTime, func() {
		runtime.Gosched() // if it is the CPU that the probe waits for, more probes would not help
		p.mu.Lock()
		defer p.mu.Unlock()
		freeSlot()
		p.dispatch()
	})
	started := time.Now()
	err := p.run(t.ctx, t.probe)
	timer.Stop()

	p.mu.Lock()
	freeSlot()
	p.inFlight--
	l.land(s)
	p.dispatch()
	p.mu.Unlock()

	p.conclude(t, started, err)
}
