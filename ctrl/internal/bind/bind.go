// Package bind gives addresses to the kernel for as long as the process lives, and tells
// the link of them. It does not know why they are wanted.
package bind

import (
	"context"
	"errors"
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
	wanted  atomic.Pointer[map[int]Link]
	wake    chan struct{}
	stop    context.CancelFunc
	stopped chan struct{}

	// The rest belongs to the goroutine.
	log     *slog.Logger
	links   map[int]*link
	failure string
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
	var err error
	for ifindex := range wanted {
		if b.links[ifindex] == nil {
			a, failure := announce.Open(ifindex, b.log)
			if err = errors.Join(err, failure); failure == nil {
				b.links[ifindex] = &link{a, make(map[netip.Prefix]bool)}
			}
		}
	}
	for ifindex, l := range b.links {
		spec, stays := wanted[ifindex]
		if err = errors.Join(err, l.follow(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: ifindex, Name: spec.Name}}, spec)); !stays {
			_ = l.announcer.Close() // nothing is waiting to be written
			delete(b.links, ifindex)
		}
	}
	failure := ""
	if err != nil {
		if failure = err.Error(); failure != b.failure {
			b.log.Error("cannot bind the addresses of a VRRP group", "error", err)
		}
	}
	b.failure = failure
	return len(wanted) > 0
}

func (l *link) follow(device netlink.Link, spec Link) (err error) {
	for prefix, bound := range l.bound {
		term, known := spec.Addrs[prefix]
		if bound && term == 0 {
			_ = netlink.AddrDel(device, address(prefix)) // or else it lapses
			l.bound[prefix] = false
		}
		if !known {
			delete(l.bound, prefix)
		}
	}
	state := announce.State{MAC: spec.MAC, Addrs: make(map[netip.Addr]int), Bound: true, Router: forwardsIPv6(spec.Name)}
	for prefix, term := range spec.Addrs {
		if _, known := l.bound[prefix]; !known {
			if failure := l.adopt(device, prefix, term != 0); failure != nil {
				err = errors.Join(err, failure)
				continue
			}
		}
		if term == 0 {
			continue
		}
		if failure := netlink.AddrReplace(device, address(prefix)); failure != nil {
			err = errors.Join(err, fmt.Errorf("%s on %s: %w", prefix, spec.Name, failure))
			continue
		}
		l.bound[prefix], state.Addrs[prefix.Addr()] = true, term
	}
	l.announcer.Set(state)
	return err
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
			_ = netlink.AddrDel(device, &all[i]) // or else it lapses
		}
	}
	l.bound[prefix] = false
	return nil
}

// address is deprecated from the start, so that the kernel does not choose it as the source of its own connections.
func address(prefix netip.Prefix) *netlink.Addr {
	a := &netlink.Addr{IPNet: netipx.PrefixIPNet(prefix), ValidLft: lifetime}
	if prefix.Addr().Is6() {
		a.Flags = unix.IFA_F_NODAD
	}
	return a
}

func forwardsIPv6(name string) bool {
	text, _ := os.ReadFile("/proc/sys/net/ipv6/conf/" + name + "/forwarding") // without IPv6 there is no such file
	return strings.HasPrefix(string(text), "1")
}
