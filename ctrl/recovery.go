package ctrl

import (
	"net/netip"
	"slices"
	"time"

	"github.com/weir-lb/weir/ctrl/model"
)

const (
	// After a fault, backends get this long to pass their probes again, before the appliance takes traffic from a healthy one.
	recoveryTime = 10 * time.Second
	// A source or a peer that is not reached within this time of the start is no longer waited for.
	longestStart = 30 * time.Second
)

// recovery is how far the appliance is fit to draw traffic, after its start or a fault.
type recovery struct {
	started time.Time
	stage   model.Stage
	// joined is whether it has had its peers' flows. It is lasting once there are VIPs for them.
	joined, lasting bool

	cold   bool
	cooled time.Time // zero at the start, when a verdict on a backend is as good as it will get
	cutOff bool
	// tally counts the backends by state. Of the healthy ones, it counts under confirmed those that have a probe.
	tally map[BackendState]int
}

const confirmed BackendState = "confirmed"

func (r *recovery) count(v *vip, sign int) {
	for _, j := range v.judged {
		if r.tally[j.state] += sign; j.state == Healthy && v.probed {
			r.tally[confirmed] += sign
		}
	}
}

// blind reports whether all that is known of the backends is bad.
func (r *recovery) blind() bool {
	return r.tally[Unhealthy] > 0 && r.tally[confirmed] == 0 || r.tally[Unreachable] > 0 && r.tally[Healthy] == 0
}

// cool begins a recovery.
func (c *Controller) cool() {
	c.recovery.cold, c.recovery.cooled = true, time.Now()
	c.syncer.Expect()
}

// recover advances it.
func (c *Controller) recover() {
	r := &c.recovery
	if !c.configured || r.stage == model.Partial {
		return
	}
	synced, alone := c.syncer.Settled()
	overdue := time.Since(r.started) > longestStart
	if joined := r.lasting || synced || overdue; joined != r.joined {
		r.joined, c.routing.dirty = joined, true
	}
	r.lasting = r.joined && len(c.vips) > 0

	whole, patient := r.stage == model.Whole || overdue, time.Since(r.cooled) < recoveryTime
	switch {
	case alone && r.blind():
		// Probably it is this machine that is cut off. When that heals, the other master is the better one.
		r.cold, r.cooled, r.cutOff = true, time.Now(), true
	case !synced || !whole:
		r.cold = true
	case patient && r.tally[Pending]+r.tally[Unhealthy]+r.tally[Unreachable] > 0:
	case r.tally[Pending] == 0 || overdue:
		r.cold, r.cutOff = false, false
	}
	if whole && r.joined {
		if err := c.forwarder.Settle(); err != nil {
			c.log.Error("cannot give up the last process's addresses", "error", err)
		}
	}
}

// A standing is what the appliance as a whole brings to an election.
type standing struct {
	unfit        string // why it must not be master
	warm, cutOff bool
}

const starting = "the appliance is starting"

func (c *Controller) standing() standing {
	s := standing{warm: !c.recovery.cold, cutOff: c.recovery.cutOff}
	switch {
	case c.leaving:
		s.unfit = "the appliance is stopping"
	case !c.configured || c.recovery.stage == model.Partial:
		s.unfit = starting
	case len(c.faults) > 0:
		s.unfit = "the appliance is not ready"
	case c.routing.drained:
		s.unfit = "the appliance is drained"
	}
	return s
}

// configureSync waits for the whole model, against which the peers' flows are checked.
func (c *Controller) configureSync() {
	if !c.configured || c.recovery.stage == model.Partial {
		return
	}
	config := c.flowSync
	config.Peers = slices.DeleteFunc(slices.Clone(config.Peers), func(p netip.AddrPort) bool { return slices.Contains(c.host.Addrs, p.Addr()) })
	c.syncer.Set(config)
}
