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
	syncDeferred    bool // flow sync has yet to be given its configuration

	cold   bool
	cooled time.Time // zero at the start, when a verdict on a backend is as good as it will get
	shaken bool      // it is cold after a fault, and not merely new
	// tally counts the backends by state. Of the healthy ones, it counts under confirmed those that have a probe.
	tally map[BackendState]int
}

const confirmed BackendState = "confirmed"

func (r *recovery) count(v *vip, sign int) {
	for _, j := range v.judged {
		state := j.state
		if j.portClosed { // its refusal shows that this machine is not cut off
			state = Healthy
		}
		r.tally[state] += sign
		if state == Healthy && v.probed {
			r.tally[confirmed] += sign
		}
	}
}

// blind reports whether all that is known of the backends is bad.
func (r *recovery) blind() bool {
	return r.tally[Unhealthy] > 0 && r.tally[confirmed] == 0 || r.tally[Unreachable] > 0 && r.tally[Healthy] == 0
}

// cool begins a recovery from a fault.
func (c *Controller) cool() {
	c.shake(true)
	c.syncer.AwaitPeers()
}

func (c *Controller) shake(shaken bool) {
	r := &c.recovery
	if r.cold = shaken; shaken {
		r.cooled = time.Now()
	}
	if shaken != r.shaken {
		r.shaken = shaken
		c.dirtyAll()
	}
}

// recover advances it.
func (c *Controller) recover() {
	r := &c.recovery
	if c.loading() {
		return
	}
	if r.syncDeferred {
		c.configureSync()
	}
	synced, alone := c.syncer.Synced()
	overdue := time.Since(r.started) > longestStart
	if joined := r.lasting || synced || overdue; joined != r.joined {
		r.joined, c.routing.dirty = joined, true
	}
	r.lasting = r.joined && len(c.vips) > 0

	whole, patient := r.stage == model.Complete || overdue, time.Since(r.cooled) < recoveryTime
	switch {
	case alone && r.blind() && len(c.roles.groups) > 0:
		// Probably it is this machine that is cut off. When that heals, the other master is the better one.
		c.shake(true)
	case !synced || !whole:
		r.cold = true
	case r.blind():
	case patient && r.tally[Pending]+r.tally[Unhealthy]+r.tally[Unreachable] > 0:
	case r.tally[Pending] == 0 || overdue:
		c.shake(false)
	}
	if whole && r.joined && !c.ports.awaited() {
		if err := c.forwarder.Settle(); err != nil {
			c.log.Error("cannot give up the last process's addresses", "error", err)
		}
	}
}

// A standing is what the appliance as a whole brings to an election.
type standing struct {
	unfit        string // why it must not be master
	warm, shaken bool
	yielding     bool
}

const starting = "the appliance is starting"

func (c *Controller) standing() standing {
	s := standing{warm: !c.recovery.cold, shaken: c.recovery.shaken, yielding: c.yielding}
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

// loading reports whether the peers' flows cannot be checked yet: that takes the whole model, and the source ports.
func (c *Controller) loading() bool {
	return !c.configured || c.recovery.stage == model.Partial || !c.recovery.lasting && c.ports.awaited()
}

func (c *Controller) configureSync() {
	c.recovery.syncDeferred = c.loading()
	if c.recovery.syncDeferred {
		return
	}
	config := c.flowSync
	config.Peers = slices.DeleteFunc(slices.Clone(config.Peers), func(p netip.AddrPort) bool { return slices.Contains(c.host.Addrs, p.Addr()) })
	c.syncer.Set(config)
	c.followPeers()
}
