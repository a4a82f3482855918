package datapath

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/weir-lb/weir/bpf"
	"github.com/weir-lb/weir/fastpath/internal/spec"
	"github.com/weir-lb/weir/fastpath/internal/table"
)

// Claims keeps the traffic that the steering program takes equal to what a table serves.
type Claims struct {
	maps    *bpf.Maps
	users   map[bpf.Claim]int
	pending []bpf.Claim  // that the kernel had no memory for; each Follow tries again
	exits   *table.Exits // that the kernel has, or nil
}

// NewClaims leaves those that the maps have already.
func NewClaims(maps *bpf.Maps) *Claims { return &Claims{maps: maps, users: make(map[bpf.Claim]int)} }

// Follow applies the difference between two tables, of which u made the second.
func (c *Claims) Follow(old, next *table.Table, u spec.Update) error {
	changes := make(claimCounts)
	changes.add(old, u, -1)
	changes.add(next, u, +1)

	var released []bpf.Claim
	for claim, change := range changes {
		if change > 0 && c.users[claim] == 0 {
			c.pending = append(c.pending, claim)
		}
		c.users[claim] += change
		if c.users[claim] == 0 {
			delete(c.users, claim)
			released = append(released, claim)
		}
	}

	// New claims come first, so that a service whose claim changes form is never without one.
	errs := []error{c.claimPending()}
	for _, claim := range released {
		errs = append(errs, c.maps.Release(claim))
	}
	if next.Exits != c.exits {
		errs = append(errs, c.steerEgress(next))
	}
	return errors.Join(errs...)
}

type claimCounts map[bpf.Claim]int

// add adds n for each use that t has for a claim, as far as u could have changed that.
func (counts claimCounts) add(t *table.Table, u spec.Update, n int) {
	if u.Host != nil {
		for s := range t.All() {
			counts.addService(t, s, n)
		}
		for addr := range t.Exclusive() {
			counts[bpf.Claim{Addr: addr}] += n
		}
		return
	}
	for _, s := range u.Services {
		counts.addService(t, t.Named(s.Key), n)
	}
	for _, key := range u.Removed {
		counts.addService(t, t.Named(key), n)
	}
}

// addService claims a service's whole address, or only its ports if the kernel has the address. The service may be nil.
func (counts claimCounts) addService(t *table.Table, s *table.Service, n int) {
	if s == nil {
		return
	}
	key := s.Key
	addr := key.Addr.Addr()
	if !t.Shares(addr) {
		counts[bpf.Claim{Addr: addr}] += n
		return
	}
	if key.Protocol == 0 {
		return
	}
	first := int(key.Addr.Port())
	last := max(first, int(key.LastPort))
	for port := first; port <= last; port++ {
		counts[bpf.Claim{Addr: addr, Port: uint16(port), Protocol: key.Protocol}] += n
	}
}

// claimPending takes whole addresses first. It stops at a failure, since the rest would fail likewise.
func (c *Claims) claimPending() error {
	c.pending = slices.DeleteFunc(c.pending, func(claim bpf.Claim) bool { return c.users[claim] == 0 })
	slices.SortFunc(c.pending, func(a, b bpf.Claim) int { return cmp.Compare(a.Port, b.Port) })
	for i, claim := range c.pending {
		if err := c.maps.Claim(claim); err != nil {
			c.pending = c.pending[i:]
			return fmt.Errorf("%d addresses or ports are not served: %w; "+
				"each port of a range on this machine's own address counts, so narrow those", len(c.pending), err)
		}
	}
	c.pending = nil
	return nil
}

// steerEgress follows a table's exits. While the table is Partial, those of the last process stay too.
func (c *Claims) steerEgress(t *table.Table) error {
	set := c.maps.SetEgress
	if t.Partial {
		set = c.maps.AddEgress
	}
	c.exits = nil
	if err := set(bpf.Egress{Sources: t.Exits.Sources, Except: t.Exits.Except}); err != nil {
		return err
	}
	c.exits = t.Exits
	return nil
}

// settle ends the claims that only the last process needed.
func (c *Claims) settle(t *table.Table) error {
	claims, err := c.maps.Claims()
	for _, claim := range claims {
		if c.users[claim] == 0 {
			err = errors.Join(err, c.maps.Release(claim))
		}
	}
	return errors.Join(err, c.steerEgress(t))
}
