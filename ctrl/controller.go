// Package ctrl is the control goroutine: from the desired state and what it
// observes, it keeps the fast path's table and the announcements current. It
// does not know where the desired state comes from.
package ctrl

import (
	"context"
	"errors"
	"log/slog"
	"net/netip"
	"sync"
	"time"

	"github.com/weir-lb/weir/ctrl/internal/announce"
	"github.com/weir-lb/weir/ctrl/internal/arpflux"
	"github.com/weir-lb/weir/ctrl/internal/bgp"
	"github.com/weir-lb/weir/ctrl/internal/bind"
	"github.com/weir-lb/weir/ctrl/internal/flowsync"
	"github.com/weir-lb/weir/ctrl/internal/health"
	"github.com/weir-lb/weir/ctrl/internal/names"
	"github.com/weir-lb/weir/ctrl/internal/nexthop"
	"github.com/weir-lb/weir/ctrl/internal/vrrp"
	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/fastpath"
)

const faultInterval = 500 * time.Millisecond

// ErrStopped is returned by a Controller that has been closed.
var ErrStopped = errors.New("the appliance is stopping")

// A Controller drives one Forwarder. Its methods may be called from any goroutine.
type Controller struct {
	changes chan *change
	queries chan func()
	stop    context.CancelFunc
	stopped chan struct{}
	log     *slog.Logger
	reading sync.RWMutex // the Forwarder, beside the control goroutine

	// The rest belongs to the control goroutine, which never waits for I/O.
	forwarder   *fastpath.Forwarder
	watcher     *nexthop.Watcher
	prober      *health.Prober
	resolver    *names.Resolver
	announcers  *announce.Links
	flux        *arpflux.Corrector
	node        model.Node
	vips        map[model.Key]*vip
	backends    int // of all VIPs, with the staged change
	addrs       map[netip.Addr]*address
	routing     routing
	roles       roles
	syncer      *flowsync.Syncer
	flowSync    model.FlowSync
	recovery    recovery
	leaving     bool
	yielding    bool // its roles are on offer
	host        nexthop.Host
	ports       sharedPorts
	paths       watches[netip.Addr, nexthop.Path]
	verdicts    watches[health.Probe, health.Verdict]
	names       watches[string, names.Answer]
	edited      map[model.Key]time.Time     // the firewalls with names that have been, lately
	neighbours  []netip.Addr                // to which flows leave, the oldest first
	peers       map[netip.Addr][]netip.Addr // of flow sync, with their other addresses
	peerAddrs   map[netip.Addr]bool         // all of those
	probes      map[netip.Addr][]probe
	pacing      pacing
	drains      drains
	staged      *change
	configured  bool
	faults      []string
	unannounced error // why some link is not answered on
	warned      map[string]bool

	// What the next flush has to do.
	dirty      map[model.Key]bool
	removed    []fastpath.Key
	hostDirty  bool
	addrsDirty bool
}

type vip struct {
	model.VIP
	judged map[netip.AddrPort]judgement
	probed bool // when it was judged
	tally
}

// Start takes over forwarder, which the caller may use again after Close.
func Start(forwarder *fastpath.Forwarder, log *slog.Logger) (_ *Controller, err error) {
	ctx, stop := context.WithCancel(context.Background())
	c := &Controller{
		changes: make(chan *change), queries: make(chan func()), stop: stop, stopped: make(chan struct{}), log: log,
		forwarder: forwarder, announcers: announce.NewLinks(log),
		vips: make(map[model.Key]*vip), addrs: make(map[netip.Addr]*address), dirty: make(map[model.Key]bool),
		edited: make(map[model.Key]time.Time), probes: make(map[netip.Addr][]probe), recovery: recovery{started: time.Now(), cold: true, tally: make(map[BackendState]int)},
	}
	defer func() {
		if err != nil {
			stop()
		}
	}()

	watcher, host, err := nexthop.Watch(ctx, forwarder, log)
	if err != nil {
		return nil, err
	}
	c.flux, err = arpflux.Start(log)
	if err != nil {
		return nil, err
	}
	if c.roles.router, err = vrrp.Start(log); err != nil {
		c.flux.Close()
		return nil, err
	}
	c.roles.binder, c.roles.bound, c.syncer = bind.Start(log), make(map[netip.Addr]bool), flowsync.Start(forwarder.Mirror(), log)
	prober := health.NewProber(ctx, log)
	c.watcher, c.prober = watcher, prober
	c.paths.start, c.paths.stop = func(addr netip.Addr, _ nexthop.Path, _ model.Key) { watcher.Start(addr) }, watcher.Stop
	c.verdicts.start, c.verdicts.stop = c.addProbe, c.removeProbe
	c.resolver = names.NewResolver(ctx)
	c.names.start, c.names.stop = func(name string, _ names.Answer, _ model.Key) { c.resolver.Start(name) }, c.resolver.Stop
	c.routing = routing{speaker: bgp.Start(log, watcher.SetLearned), unruled: make(map[netip.Addr]bool)}
	c.drains.changed = make(chan struct{}, 1)
	c.syncer.SetNotice(c.drains.told)
	c.startPorts()
	c.setHost(host)

	go c.run(ctx, watcher.Reports(), prober.Results())
	return c, nil
}

// Close withdraws all announcements and routes, and stops. The Forwarder goes on with its last table.
func (c *Controller) Close() {
	// These first, so that all else goes on while traffic moves away.
	c.Resign()
	c.routing.speaker.Close()
	c.stop()
	<-c.stopped
	c.reading.Lock()
	defer c.reading.Unlock()
	c.roles.router.Close()
	c.roles.binder.Close()
	c.syncer.Close()
	c.ports.reserver.Close()
	c.watcher.Wait()
	c.flux.Close()
	c.announcers.Close()
}

func (c *Controller) run(ctx context.Context, reports <-chan nexthop.Report, results <-chan health.Result) {
	defer close(c.stopped)
	ticker := time.NewTicker(faultInterval)
	defer ticker.Stop()
	for {
		// Changes take their turns.
		changes, overdue := c.changes, (<-chan time.Time)(nil)
		if c.staged != nil {
			changes, overdue = nil, c.staged.overdue
		}

		select {
		case <-ctx.Done():
			return
		case query := <-c.queries:
			query()
		case change := <-changes:
			c.stage(change)
		case <-overdue:
			c.commit()
		case report := <-reports:
			if report.Host != nil {
				c.setHost(*report.Host)
			}
			for addr, path := range report.Paths {
				c.paths.set(addr, path, c.dirty)
				c.gateProbes(addr)
			}
		case result := <-results:
			c.takeResults(result, results)
		case result := <-c.resolver.Results():
			c.setName(result)
		case addr := <-c.forwarder.Unresolved():
			c.meet(addr)
		case <-c.roles.router.Changed():
			c.followRoles()
		case <-c.ports.reserver.Changed():
			c.takeStockOfPorts(c.ports.wanted)
		case <-c.syncer.Changed():
		case <-ticker.C:
			c.pacing.tick(c.dirty)
			c.ruleOnLingering()
			c.forgetEdits()
			c.followPeers()
			c.checkSessions()
			c.addrsDirty = c.addrsDirty || c.unannounced != nil
		}

		if c.staged != nil && c.settled() {
			c.commit()
		} else if err := c.flush(); err != nil {
			c.log.Error("cannot update the fast path", "error", err)
		}
	}
}

// ask runs query on the control goroutine.
func (c *Controller) ask(ctx context.Context, query func()) error {
	done := make(chan struct{})
	select {
	case c.queries <- func() { query(); close(done) }:
		<-done
		return nil
	case <-c.stopped:
		return ErrStopped
	case <-ctx.Done():
		return ctx.Err()
	}
}
