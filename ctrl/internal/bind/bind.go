// Package bind gives addresses to the kernel for as long as the process lives, and tells
// the link of them. It does not know why they are wanted.
package bind

import (
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/vishvananda/netlink"
	"go4.org/netipx"
	"golang.org/x/sys/unix"

	"github.com/weir-lb/weir/ctrl/internal/announce"
)

// The kernel removes an address that is not renewed, so none outlasts a process that is killed or frozen.
const (
	lifetime      = 3 // seconds
	renewInterval = time.Second
	// The route to an IPv6 address's subnet yields to any other.
	routeMetric = 1 << 19
)

// A Link is an interface, and the addresses that may be wanted on it.
type Link struct {
	Name string
	MAC  [6]byte
	// Addrs gives zero for one that is not wanted now. Any other is told to the link whenever its number changes.
	Addrs map[netip.Prefix]int
}

// A Binder does all its I/O on its own goroutine.
type Binder struct {
	wanted   atomic.Pointer[map[int]Link]
	failures atomic.Pointer[map[netip.Addr]string]
	wake     chan struct{}
	stop     context.CancelFunc
	stopped  chan struct{}

	// The rest belongs to the goroutine.
	log   *slog.Logger
	links map[int]*link
}

type link struct {
	announcer *announce.Announcer
	// bound is false for an address that was ours to bind, and is not. One that somebody else has bound is missing.
	bound map[netip.Prefix]bool
}

// Start returns a Binder that has no addresses.
func Start(log *slog.Logger) *Binder {
	ctx, stop := context.WithCancel(context.Background())
	b := &Binder{wake: make(chan struct{}, 1), stop: stop, stopped: make(chan struct{}), log: log, links: make(map[int]*link)}
	b.wanted.Store(new(map[int]Link))
	b.failures.Store(new(map[netip.Addr]string))
	go b.run(ctx)
	return b
}

// Set replaces the links, which are by ifindex, and keeps them. It does not block.
func (b *Binder) Set(links map[int]Link) {
	b.wanted.Store(&links)
	select {
	case b.wake <- struct{}{}:
	default:
	}
}

// Failure says why an address is not as it should be, if it is not.
func (b *Binder) Failure(addr netip.Addr) string { return (*b.failures.Load())[addr] }

// Close removes the addresses.
func (b *Binder) Close() {
	b.stop()
	<-b.stopped
}

func (b *Binder) run(ctx context.Context) {
	defer close(b.stopped)
	defer b.follow(nil)
	for {
		var renew <-chan time.Time
		if wanted := *b.wanted.Load(); b.follow(wanted) {
			renew = time.After(renewInterval)
		}
		select {
		case <-ctx.Done():
			return
		case <-b.wake:
		case <-renew:
		}
	}
}

// follow reports whether there is anything to renew.
func (b *Binder) follow(wanted map[int]Link) bool {
	failures := make(map[netip.Addr]string)
	for ifindex, spec := range wanted {
		if b.links[ifindex] != nil {
			continue
		}
		a, err := announce.Open(ifindex, b.log)
		if err == nil {
			b.links[ifindex] = &link{a, make(map[netip.Prefix]bool)}
			continue
		}
		for prefix := range spec.Addrs {
			failures[prefix.Addr()] = err.Error()
		}
	}
	for ifindex, l := range b.links {
		spec, stays := wanted[ifindex]
		if l.follow(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: ifindex, Name: spec.Name}}, spec, failures); !stays {
			_ = l.announcer.Close() // nothing is waiting to be written
			delete(b.links, ifindex)
		}
	}
	for addr, failure := range failures {
		if failure != b.Failure(addr) {
			b.log.Error("VRRP: " + failure)
		}
	}
	b.failures.Store(&failures)
	return len(wanted) > 0
}

func (l *link) follow(device netlink.Link, spec Link, failures map[netip.Addr]string) {
	for prefix, bound := range l.bound {
		term, known := spec.Addrs[prefix]
		if bound && term == 0 {
			unbind(device, prefix)
			l.bound[prefix] = false
		}
		if !known {
			delete(l.bound, prefix)
		}
	}
	state := announce.State{MAC: spec.MAC, Addrs: make(map[netip.Addr]int), Bound: true, Router: forwardsIPv6(spec.Name)}
	for prefix, term := range spec.Addrs {
		var err error
		if _, known := l.bound[prefix]; !known {
			err = l.adopt(device, prefix, term != 0)
		}
		if err == nil && term != 0 {
			err = bind(device, prefix)
		}
		if err != nil {
			failures[prefix.Addr()] = err.Error()
		} else if term != 0 {
			l.bound[prefix], state.Addrs[prefix.Addr()] = true, term
		}
	}
	l.announcer.Set(state)
}

func bind(device netlink.Link, prefix netip.Prefix) error {
	if err := netlink.AddrReplace(device, address(prefix)); err != nil {
		return fmt.Errorf("cannot bind %s on %s: %w", prefix, device.Attrs().Name, err)
	}
	if r := route(device, prefix); r != nil {
		_ = netlink.RouteAdd(r) // it is there already, unless this is the first time
	}
	return nil
}

func unbind(device netlink.Link, prefix netip.Prefix) {
	_ = netlink.AddrDel(device, address(prefix)) // or else it lapses
	if r := route(device, prefix); r != nil {
		_ = netlink.RouteDel(r) // or else it stays, and is still true
	}
}

// route stands in for the kernel's own, to which each renewal would give the address's short life, even if it is also another's.
func route(device netlink.Link, prefix netip.Prefix) *netlink.Route {
	if prefix.Addr().Is4() || prefix.IsSingleIP() || prefix.Addr().IsLinkLocalUnicast() {
		return nil
	}
	return &netlink.Route{LinkIndex: device.Attrs().Index, Dst: netipx.PrefixIPNet(prefix.Masked()), Priority: routeMetric}
}

// adopt removes what a killed process left, and refuses an address that somebody else has bound: ours would take its place, and then lapse.
func (l *link) adopt(device netlink.Link, prefix netip.Prefix, wanted bool) error {
	all, err := netlink.AddrList(device, netlink.FAMILY_ALL)
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(all, func(a netlink.Addr) bool { return a.IP.Equal(prefix.Addr().AsSlice()) }); i >= 0 {
		if all[i].ValidLft > lifetime {
			return fmt.Errorf("%s is on %s already, and so answers whoever is master; remove it: ip address del %s dev %[2]s", prefix.Addr(), device.Attrs().Name, all[i].IPNet)
		}
		if !wanted {
			unbind(device, prefix)
		}
	}
	l.bound[prefix] = false
	return nil
}

// address is deprecated from the start, so that the kernel does not choose it as the source of its own connections.
func address(prefix netip.Prefix) *netlink.Addr {
	a := &netlink.Addr{IPNet: netipx.PrefixIPNet(prefix), ValidLft: lifetime}
	if prefix.Addr().Is6() {
		a.Flags = unix.IFA_F_NODAD | unix.IFA_F_NOPREFIXROUTE
	}
	return a
}

func forwardsIPv6(name string) bool {
	text, _ := os.ReadFile("/proc/sys/net/ipv6/conf/" + name + "/forwarding") // without IPv6 there is no such file
	return strings.HasPrefix(string(text), "1")
}
