package model

import (
	"cmp"
	"net/netip"
	"slices"
	"time"
)

// MaxDrains limits the orders that are remembered. Past it, the oldest of those that put a backend back are forgotten.
const MaxDrains = 16384

// A Drain is an operator's order to take a backend out of service, or to put it back.
type Drain struct {
	Backend netip.AddrPort // port zero stands for all
	Drained bool
	At      time.Time
}

// Drains holds the last order about each backend, sorted by backend, and is never altered. Peers that
// merge each other's agree in the end, whichever of them was away, and whatever their clocks say.
type Drains []Drain

// Merge returns the orders that stand when both lists are known.
func (all Drains) Merge(others Drains) Drains {
	merged := slices.Concat(all, others)
	slices.SortFunc(merged, func(a, b Drain) int { return cmp.Or(a.Backend.Compare(b.Backend), b.compare(a)) })
	merged = slices.CompactFunc(merged, func(a, b Drain) bool { return a.Backend == b.Backend })

	// An order for all ports of an address sorts first, and replaces the older ones for single ports.
	var whole Drain
	merged = slices.DeleteFunc(merged, func(d Drain) bool {
		if d.Backend.Port() == 0 {
			whole = d
			return false
		}
		return whole.Backend.Addr() == d.Backend.Addr() && !d.At.After(whole.At)
	})
	return merged.trim()
}

// compare puts the order that wins last. Of two with the same time, the one that drains wins.
func (d Drain) compare(other Drain) int {
	switch {
	case !d.At.Equal(other.At) || d.Drained == other.Drained:
		return d.At.Compare(other.At)
	case d.Drained:
		return +1
	}
	return -1
}

// trim keeps MaxDrains orders: first those that drain, and then the newest.
func (all Drains) trim() Drains {
	if len(all) <= MaxDrains {
		return all
	}
	slices.SortStableFunc(all, func(a, b Drain) int {
		switch {
		case a.Drained == b.Drained:
			return b.At.Compare(a.At)
		case a.Drained:
			return -1
		}
		return +1
	})
	all = all[:MaxDrains]
	slices.SortFunc(all, func(a, b Drain) int { return a.Backend.Compare(b.Backend) })
	return all
}

// Next returns the time for an order that is to overrule all of these.
func (all Drains) Next(now time.Time) time.Time {
	next := now.Round(0) // by the wall clock, as those of peers are
	for _, d := range all {
		if !next.After(d.At) {
			next = d.At.Add(time.Nanosecond)
		}
	}
	return next
}

// Equal reports whether both have the same orders.
func (all Drains) Equal(others Drains) bool {
	same := func(a, b Drain) bool { return a.Backend == b.Backend && a.compare(b) == 0 }
	return slices.EqualFunc(all, others, same)
}

// Backends lists those that are drained, in order, without the ports of an address that is drained as a whole.
func (all Drains) Backends() (list []netip.AddrPort) {
	var whole netip.Addr
	for _, d := range all {
		if !d.Drained || d.Backend.Addr() == whole {
			continue
		}
		if d.Backend.Port() == 0 {
			whole = d.Backend.Addr()
		}
		list = append(list, d.Backend)
	}
	return list
}
