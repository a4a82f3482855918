// Package nexthop follows the kernel's links, addresses, routes and neighbours,
// keeps fresh the neighbours that packets need, and installs the routes that it is given.
package nexthop

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"sync"
	"time"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

const (
	refreshInterval = time.Second
	resetInterval   = 100 * time.Millisecond
	// Changes of routes come in bursts, and each reading costs a dump of the table.
	settleTime = 10 * time.Millisecond
)

// A Report holds what changed since the last one.
type Report struct {
	Host  *Host
	Paths map[netip.Addr]Path
}

// A Watcher does all its I/O on its own goroutine.
type Watcher struct {
	reports chan Report
	wake    chan struct{}
	stopped chan struct{}
	log     *slog.Logger

	mu              sync.Mutex
	requests        map[netip.Addr]bool // true to watch, false to forget
	requestedOffers offers

	// The rest belongs to the goroutine.
	kernel      *netlink.Handle
	datapath    Datapath
	passive     bool // it has no neighbour resolved
	ifindexes   []int
	host        Host
	routing     routing
	resetting   bool              // a link counts as up only while its driver resets
	relinked    map[int]time.Time // when each watched link last got its carrier back
	kinds       map[netip.Addr]addressKind
	away        map[netip.Addr]absence
	interrupted map[netip.Addr]time.Time // the ways that are, and since when
	offers      offers
	ports       Ports
	portUse     portUse
	ways        map[netip.Addr]*way
	suspects    suspects
	doubted     []netip.Addr
	neighbours  map[neighbourKey]*neighbour
	complained  time.Time // of a neighbour
	report      Report
}

// Watch follows the datapath's interfaces until ctx ends, and returns their state at the start.
func Watch(ctx context.Context, datapath Datapath, log *slog.Logger) (*Watcher, Host, error) {
	// Subscribe first, so that no change falls between the reading and the following.
	events, err := subscribe()
	if err != nil {
		return nil, Host{}, fmt.Errorf("subscribe to netlink: %w", err)
	}
	kernel, err := netlink.NewHandle(unix.NETLINK_ROUTE)
	if err != nil {
		events.Close()
		return nil, Host{}, fmt.Errorf("open netlink: %w", err)
	}
	w := newWatcher(kernel, datapath)
	w.log = log
	for err = netlink.ErrDumpInterrupted; errors.Is(err, netlink.ErrDumpInterrupted) && ctx.Err() == nil; {
		err = w.readAll()
	}
	if err != nil {
		events.Close()
		w.kernel.Close()
		return nil, Host{}, err
	}

	first := w.host
	w.report = Report{}
	go w.run(ctx, events)
	return w, first, nil
}

func newWatcher(kernel *netlink.Handle, datapath Datapath) *Watcher {
	return &Watcher{
		reports: make(chan Report), wake: make(chan struct{}, 1), stopped: make(chan struct{}),
		kernel: kernel, datapath: datapath, requests: make(map[netip.Addr]bool),
		ways: make(map[netip.Addr]*way), neighbours: make(map[neighbourKey]*neighbour),
		away: make(map[netip.Addr]absence), interrupted: make(map[netip.Addr]time.Time), relinked: make(map[int]time.Time),
	}
}

// Reports never blocks the Watcher: while one waits, later changes join it.
func (w *Watcher) Reports() <-chan Report { return w.reports }

// Wait returns once the context has ended and the routes are removed.
func (w *Watcher) Wait() { <-w.stopped }

// Start asks for the Path to addr, and for every change of it.
func (w *Watcher) Start(addr netip.Addr) { w.request(addr, true) }

// Stop undoes Start.
func (w *Watcher) Stop(addr netip.Addr) { w.request(addr, false) }

func (w *Watcher) request(addr netip.Addr, watch bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.requests[addr] = watch
	w.wakeUp()
}

func (w *Watcher) wakeUp() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

func (w *Watcher) run(ctx context.Context, socket *nl.NetlinkSocket) {
	defer close(w.stopped)
	defer w.kernel.Close()
	defer w.uninstall()
	defer socket.Close()
	events := make(chan event, 1024)
	go listen(ctx, socket, events)
	refresh := time.NewTicker(refreshInterval)
	defer refresh.Stop()

	var reread <-chan time.Time
	pause, now := settleTime, make(chan struct{})
	close(now)
	for {
		var reports chan<- Report
		if w.report.Host != nil || len(w.report.Paths) > 0 {
			reports = w.reports
		}
		var review <-chan struct{}
		if len(w.doubted) > 0 {
			review = now
		}
		select {
		case <-ctx.Done():
			return
		case <-review:
			w.review()
		case reports <- w.report:
			w.report = Report{}
		case <-w.wake:
			if !w.takeRequests() && reread == nil {
				reread = time.After(pause)
			}
		case e := <-events:
			if e.neighbour != nil {
				w.learn(e.neighbour, e.deleted)
			} else if w.suspects.add(e); reread == nil {
				reread = time.After(pause)
			}
		case <-w.datapath.InterfacesChanged():
			w.suspects.all = true
			reread = time.After(0)
		case <-reread:
			reread = nil
			started, err := time.Now(), w.readAll()
			pause = max(settleTime, 4*time.Since(started)) // so that churn in a large table cannot fill a core
			switch {
			case errors.Is(err, netlink.ErrDumpInterrupted):
				reread = time.After(pause)
			case err != nil:
				w.log.Error("cannot follow the kernel's network state", "error", err)
				reread = time.After(refreshInterval)
			case w.resetting: // no event tells that the reset has taken too long
				reread = time.After(max(pause, resetInterval))
			}
		case <-refresh.C:
			w.refreshNeighbours()
			w.forgetInterruptions()
			if w.forgetAbsences() && reread == nil {
				w.suspects.all = true
				reread = time.After(pause)
			}
			w.refreshPorts()
		}
	}
}

// takeRequests returns false if everything must be read again.
func (w *Watcher) takeRequests() bool {
	w.mu.Lock()
	requests, offers := w.requests, w.requestedOffers
	w.requests, w.requestedOffers.fresh = make(map[netip.Addr]bool), false
	w.mu.Unlock()

	// Routes first, so that the addresses behind them are never reported as going another way.
	var err error
	if offers.fresh {
		w.offers = offers
		host := w.host
		err = w.readRoutes(&host)
	}
	for addr, watch := range requests {
		w.forget(addr) // so that one which was stopped and started is reported again
		if watch {
			w.ways[addr] = new(way)
			w.resolve(addr)
		}
	}
	return err == nil
}

func (w *Watcher) readAll() error {
	host, err := w.readHost()
	if err != nil {
		return err
	}
	if err := w.readNeighbours(); err != nil {
		return err
	}
	if err := w.readRoutes(&host); err != nil {
		return err
	}
	w.setHost(host)
	w.doubt()
	return nil
}
