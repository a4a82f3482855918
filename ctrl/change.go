package ctrl

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weir-lb/weir/ctrl/model"
)

// A change waits this long for its new backends to be resolved and probed, while
// the old state goes on serving. So replacing every backend refuses no flow.
// A source that knows of readiness sends a stream of changes, and has no probes to wait for.
const (
	settleLimit = 300 * time.Millisecond
	streamLimit = 25 * time.Millisecond
)

type change struct {
	model.Change
	unsettled []model.VIP
	overdue   <-chan time.Time
	result    chan error
}

// Apply makes all of a change take effect at once and returns when it has, or
// returns an error and changes nothing. The caller must not alter it afterwards.
func (c *Controller) Apply(ctx context.Context, m model.Change) error {
	var errs []error
	for _, problem := range m.Validate() {
		errs = append(errs, problem)
	}
	if len(errs) > 0 {
		return errors.Join(errs...)
	}

	change := &change{Change: m, result: make(chan error, 1)}
	select {
	case c.changes <- change:
	case <-c.stopped:
		return ErrStopped
	case <-ctx.Done():
		return ctx.Err()
	}
	select {
	case err := <-change.result:
		return err
	case <-c.stopped:
		return ErrStopped
	}
}

func (c *Controller) stage(change *change) {
	// A key that is both removed and given is replaced.
	after := make(map[model.Key]int)
	for _, key := range change.Removed {
		after[key] = -1
	}
	for _, v := range change.VIPs {
		after[v.Key] = len(v.Backends)
	}
	change.Removed = nil
	vips, backends := len(c.vips), c.backends
	for key, n := range after {
		if old := c.vips[key]; old != nil {
			vips, backends = vips-1, backends-len(old.Backends)
			if n < 0 {
				change.Removed = append(change.Removed, key)
			}
		}
		if n >= 0 {
			vips, backends = vips+1, backends+n
		}
	}
	if vips > model.MaxVIPs || backends > model.MaxBackends {
		change.result <- fmt.Errorf("%d VIP ports with %d backends; the most is %d with %d", vips, backends, model.MaxVIPs, model.MaxBackends)
		return
	}

	if change.Routes != nil {
		c.watcher.SetRoutes(*change.Routes)
	}
	if change.Node != nil {
		c.resolver.SetServers(change.Node.DNS)
	}
	limit := streamLimit
	for _, v := range change.VIPs {
		if c.watch(v); len(v.Backends) > 0 && v.Backends[0].Readiness == "" || c.awaitsNames(v) {
			limit = settleLimit
		}
	}
	change.unsettled, change.overdue = change.VIPs, time.After(limit)
	c.staged, c.backends = change, backends
}

// settled reports whether no VIP of the staged change has reason to wait.
func (c *Controller) settled() bool {
	for change := c.staged; len(change.unsettled) > 0; change.unsettled = change.unsettled[1:] {
		v := change.unsettled[0]
		if c.awaitsNames(v) {
			return false
		}
		_, judged := decide(v, c.node, c.host, c.observe(v))
		serving := slices.ContainsFunc(judged, func(j judgement) bool { return j.state == Healthy || j.state == Draining })
		for i, j := range judged {
			if j.state == Pending && (!serving || v.Backends[i].Readiness == "") {
				return false
			}
		}
	}
	return true
}

func (c *Controller) awaitsNames(v model.VIP) bool {
	return slices.ContainsFunc(v.FlowPolicy.Names(), func(name string) bool { return !c.names.get(name).Tried })
}

func (c *Controller) commit() {
	change := c.staged
	if c.staged = nil; change.Node != nil {
		c.configured = true
		sources := slices.Concat(c.node.SNAT, change.Node.SNAT)
		c.node, c.hostDirty, c.addrsDirty = *change.Node, true, true
		for _, addr := range sources {
			c.reconsider(addr)
		}
		c.dirtyAll()
		c.gateAllProbes()
	}
	c.addDrains(change.Drains)
	c.configureRouting(change.Change)
	if change.Groups != nil {
		c.roles.wanted, c.roles.restless = *change.Groups, true
		c.addrsDirty = true // the file always gives groups, and any edit of it may deserve a warning
	}
	if change.Stage != nil {
		c.recovery.stage = *change.Stage
	}
	if change.FlowSync != nil {
		if (change.FlowSync.Port == 0) != (c.flowSync.Port == 0) {
			c.reconsiderSources()
		}
		c.flowSync = *change.FlowSync
	}
	for _, v := range change.VIPs {
		c.put(v)
	}
	for _, key := range change.Removed {
		c.remove(key)
	}
	if c.roles.restless {
		c.placeGroups()
	}
	err := c.publish()
	if change.Node != nil || change.Stage != nil || change.FlowSync != nil {
		c.configureSync()
	}
	change.result <- errors.Join(err, c.flush())
}

func (c *Controller) put(v model.VIP) {
	next, addr := &vip{VIP: v}, v.Addr.Addr()
	old := c.vips[v.Key]
	if old == nil || old.VRRPGroup != v.VRRPGroup || old.Mode != v.Mode || old.Origin != v.Origin {
		c.roles.restless = c.roles.restless || c.roles.concernsGroups(v) || old != nil && c.roles.concernsGroups(old.VIP)
	}
	switch {
	case old != nil:
		c.unwatch(old.VIP)
		c.noteEdit(old.VIP, v)
		next.judged, next.probed, next.tally = old.judged, old.probed, old.tally
	case c.addrs[addr] == nil:
		c.addrs[addr], c.addrsDirty = &address{vips: make(map[model.Key]*vip), ruling: ruling{withdrawn: "it is new"}}, true
		c.reconsider(addr)
	case slices.Contains(c.host.Addrs, addr):
		c.addrsDirty = true // its port may deserve a warning
	}
	if v.IsElastic() {
		c.addrsDirty = true
	}
	c.vips[v.Key], c.addrs[addr].vips[v.Key], c.dirty[v.Key] = next, next, true
}

func (c *Controller) remove(key model.Key) {
	addr := key.Addr.Addr()
	c.unwatch(c.vips[key].VIP)
	c.recovery.count(c.vips[key], -1)
	c.roles.restless = c.roles.restless || c.roles.concernsGroups(c.vips[key].VIP)
	delete(c.vips, key)
	c.removed, c.routing.unruled[addr] = append(c.removed, fastKey(key)), true
	if delete(c.addrs[addr].vips, key); len(c.addrs[addr].vips) == 0 {
		delete(c.addrs, addr)
		c.addrsDirty, c.routing.dirty = true, true
		c.reconsider(addr)
	}
}
