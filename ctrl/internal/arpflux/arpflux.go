// Package arpflux keeps neighbours sending the machine's own addresses to the cards that have them.
// It does not know what the addresses are used for.
//
// By default Linux answers ARP for any of its addresses on any card. With two cards on one
// network, a neighbour may learn the wrong one, and its packets then pass Weir by.
package arpflux

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/mdlayher/socket"

	"github.com/weir-lb/weir/ctrl/internal/announce"
	"github.com/weir-lb/weir/ctrl/internal/nexthop"
)

// A Corrector does all its I/O on goroutines of its own.
type Corrector struct {
	host    atomic.Pointer[nexthop.Host]
	changed chan struct{}
	echoes  chan int // the interfaces on which one of the watched ones has been heard
	arp     *socket.Conn
	stop    context.CancelFunc
	running sync.WaitGroup

	// The rest belongs to the goroutine that runs it.
	log        *slog.Logger
	announcers *announce.Links
	quiet      map[int]settings // the interfaces that answer only for themselves, and how they were set before
	others     []int            // the interfaces that could have answered, when the links were last told
	round      int              // of announcements
}

// Start returns a Corrector that has no interfaces.
func Start(log *slog.Logger) (*Corrector, error) {
	arp, err := listen()
	if err != nil {
		return nil, fmt.Errorf("listen for ARP: %w", err)
	}
	ctx, stop := context.WithCancel(context.Background())
	g := &Corrector{
		changed: make(chan struct{}, 1), echoes: make(chan int), arp: arp, stop: stop,
		log: log, announcers: announce.NewLinks(log), quiet: make(map[int]settings), round: 1,
	}
	g.host.Store(new(nexthop.Host))
	g.running.Go(func() { g.hear(ctx) })
	g.running.Go(func() { g.run(ctx) })
	return g, nil
}

// Set tells it of the machine. It does not block.
func (g *Corrector) Set(host nexthop.Host) {
	g.host.Store(&host)
	select {
	case g.changed <- struct{}{}:
	default:
	}
}

// Close puts the settings back.
func (g *Corrector) Close() {
	g.stop()
	_ = g.arp.Close() // nothing is written to it
	g.running.Wait()
	g.announcers.Close()
	for ifindex, before := range g.quiet {
		_ = before.apply(ifindex) // it may be gone
	}
}

func (g *Corrector) run(ctx context.Context) {
	for {
		echo := 0
		select {
		case <-ctx.Done():
			return
		case echo = <-g.echoes:
		case <-g.changed:
		}
		host := g.host.Load()
		g.followOthers(host, echo)
		g.announce(host)
	}
}

// followOthers quietens the cards that share a watched one's subnet, or on which that has been heard.
func (g *Corrector) followOthers(host *nexthop.Host, echo int) {
	// The kernel answers for such a link only on its twin.
	needed := slices.ContainsFunc(host.Links, func(l nexthop.Link) bool { return l.RPFiltered })
	var others []int
	for _, other := range host.Others {
		before, quiet := g.quiet[other.Ifindex]
		switch {
		case quiet && needed:
			_ = before.apply(other.Ifindex) // it may be gone
			delete(g.quiet, other.Ifindex)
		case !quiet && !needed && (other.SharesSubnetWith != 0 || other.Ifindex == echo):
			g.quieten(other)
			g.round++
		}
		if !other.Up || other.Enslaved || other.MAC == [6]byte{} {
			continue
		}
		if !slices.Contains(g.others, other.Ifindex) { // an announcement shows whether it shares a network
			g.round++
		}
		others = append(others, other.Ifindex)
	}
	g.others = others
	maps.DeleteFunc(g.quiet, func(ifindex int, _ settings) bool {
		return !slices.ContainsFunc(host.Others, func(l nexthop.Link) bool { return l.Ifindex == ifindex })
	})
}

func (g *Corrector) quieten(card nexthop.Link) {
	before, err := readSettings(card.Name)
	after := before.quiet()
	if err == nil && after != before {
		g.log.Info("another card is on Weir's network, and now answers ARP only for its own addresses", "interface", card.Name)
		err = after.apply(card.Ifindex)
	}
	if err != nil {
		g.log.Error("another card answers ARP for the addresses of Weir's; set its arp_ignore to 1 and its arp_announce to 2", "interface", card.Name, "error", err)
	}
	g.quiet[card.Ifindex] = before
}

// announce corrects what neighbours have learned from another card, or from an interface's earlier MAC address.
func (g *Corrector) announce(host *nexthop.Host) {
	states := make(map[int]announce.State)
	for _, link := range host.Links {
		if !link.Up || link.RPFiltered {
			continue
		}
		state := announce.State{MAC: link.MAC, Addrs: make(map[netip.Addr]int), Bound: true, Router: announce.ForwardsIPv6(link.Name)}
		for _, addr := range primaries(link) {
			state.Addrs[addr] = 1
			if addr.Is4() { // IPv6 has no such flux
				state.Addrs[addr] = g.round
			}
		}
		states[link.Ifindex] = state
	}
	_ = g.announcers.Set(states) // that fails for a link that has just gone
}

// primaries lists a link's first address in each subnet. Others may be shared with more machines, as a DSR backend's VIP is.
func primaries(link nexthop.Link) (addrs []netip.Addr) {
	for i, prefix := range link.Addrs {
		addr := prefix.Addr()
		first := !slices.ContainsFunc(link.Addrs[:i], prefix.Overlaps)
		if first && !prefix.IsSingleIP() && addr.IsGlobalUnicast() && !slices.Contains(link.Tentative, addr) {
			addrs = append(addrs, addr)
		}
	}
	return addrs
}
