package fastpath

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/weir-lb/weir/bpf"
)

// claims keeps the steering map equal to what a table needs.
type claims struct {
	maps  *bpf.Maps
	users map[bpf.Claim]int
	owed  []bpf.Claim // which the kernel had no memory for; each Update tries again

	steered *exits
}

// claimsOf takes a service's whole address, unless that is the host's own.
func claimsOf(h *host, key Key) []bpf.Claim {
	if !h.own[key.Addr.Addr()] {
		return []bpf.Claim{{Addr: key.Addr.Addr()}}
	}
	if key.Protocol == 0 {
		return nil
	}
	var list []bpf.Claim
	for port := int(key.Addr.Port()); port <= int(max(key.Addr.Port(), key.LastPort)); port++ {
		list = append(list, bpf.Claim{Addr: key.Addr.Addr(), Port: uint16(port), Protocol: key.Protocol})
	}
	return list
}

// follow applies the difference between two tables, of which u made the second.
func (c *claims) follow(old, next *table, u Update) error {
	changes := make(map[bpf.Claim]int)
	for sign, t := range map[int]*table{-1: old, +1: next} {
		count := func(s *service) {
			if s == nil {
				return
			}
			for _, claim := range claimsOf(t.host, s.key) {
				changes[claim] += sign
			}
		}
		if u.Host == nil {
			for _, s := range u.Services {
				count(t.named(s.Key))
			}
			for _, key := range u.Removed {
				count(t.named(key))
			}
			continue
		}
		for s := range t.all() {
			count(s)
		}
		for addr, shared := range t.own {
			if !shared {
				changes[bpf.Claim{Addr: addr}] += sign
			}
		}
	}

	var released []bpf.Claim
	for claim, n := range changes {
		if n > 0 && c.users[claim] == 0 {
			c.owed = append(c.owed, claim)
		}
		if c.users[claim] += n; c.users[claim] == 0 {
			delete(c.users, claim)
			released = append(released, claim)
		}
	}

	// New claims first: a service whose claim changes form is never without one.
	var (
		errs []error
		err  error
	)
	slices.SortFunc(c.owed, func(a, b bpf.Claim) int { return cmp.Compare(a.Port, b.Port) }) // whole addresses first
	c.owed = slices.DeleteFunc(c.owed, func(claim bpf.Claim) bool {
		if c.users[claim] == 0 {
			return true
		}
		if err == nil { // the rest would fail as the first did
			err = c.maps.Claim(claim)
		}
		return err == nil
	})
	if err != nil {
		errs = append(errs, fmt.Errorf("%d addresses or ports are not served: %w; each port of a range on this machine's own address counts, so narrow those", len(c.owed), err))
	}
	for _, claim := range released {
		errs = append(errs, c.maps.Release(claim))
	}
	if next.exits != c.steered {
		errs = append(errs, c.steer(next))
	}
	return errors.Join(errs...)
}

// steer follows a table's exits. Until that is settled, the last process's stay too.
func (c *claims) steer(t *table) error {
	set := c.maps.SetEgress
	if t.unsettled {
		set = c.maps.AddEgress
	}
	err := set(t.exits.steering)
	if c.steered = nil; err == nil {
		c.steered = t.exits
	}
	return err
}

// releaseOthers ends the claims that only the last process needed.
func (c *claims) releaseOthers() error {
	list, err := c.maps.Claims()
	for _, claim := range list {
		if c.users[claim] == 0 {
			err = errors.Join(err, c.maps.Release(claim))
		}
	}
	return err
}
