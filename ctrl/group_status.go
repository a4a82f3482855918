package ctrl

import (
	"cmp"
	"net/netip"
	"time"

	"github.com/weir-lb/weir/ctrl/internal/vrrp"
)

// GroupStatus is the state of one VRRP group on this appliance.
type GroupStatus struct {
	ID        int    `json:"id"`
	Interface string `json:"interface,omitempty"`
	Origin    string `json:"origin,omitempty"` // what it was made from, if not from the file
	// Addresses are those that it names, those for source NAT last.
	Addresses []netip.Addr `json:"addresses"`
	Role      Role         `json:"role"`
	Since     time.Time    `json:"since,omitzero"`
	// Reason says why it is idle, or does not claim the role that its priority would give it.
	Reason   string `json:"reason,omitempty"`
	Priority int    `json:"priority"`
	// Master is the address of another machine that is.
	Master netip.Addr `json:"master,omitzero"`
	// Takeovers counts how often it has become master, and Ignored the adverts with its id that did not count.
	Takeovers uint64   `json:"takeovers"`
	Ignored   uint64   `json:"ignored"`
	Warnings  []string `json:"warnings,omitempty"`
}

// Role is an appliance's part in a VRRP group.
type Role = vrrp.State

// The roles.
const (
	Master = vrrp.Master
	Backup = vrrp.Backup
	Idle   = vrrp.Idle
)

func (c *Controller) groupStatus() []GroupStatus {
	r, list := &c.roles, []GroupStatus{}
	status := r.router.Status()
	for _, g := range r.groups {
		if g.Priority == 0 {
			continue
		}
		s, spec := status[g.key], g.spec(r.standing)
		one := GroupStatus{
			ID: g.ID, Interface: g.link, Origin: g.Origin, Addresses: append([]netip.Addr{}, g.AllAddrs()...), Role: cmp.Or(s.State, Idle), Since: s.Since,
			Reason: cmp.Or(g.obstacle, r.standing.unfit), Priority: int(spec.Priority), Master: s.Master, Takeovers: s.Takeovers, Ignored: s.Ignored, Warnings: s.Warnings,
		}
		if one.Reason == "" && r.standing.shaken {
			one.Reason = "it has been cut off, stalled or unfit, and stands at the lowest priority until it reaches its backends and has its peers' flows"
		} else if one.Reason == "" && one.Role == Backup && g.Preempt && !spec.Preempt {
			one.Reason = "it does not preempt until it has its peers' flows, its whole configuration and a way to its backends"
		}
		for _, addr := range one.Addresses {
			if failure := r.binder.Failure(addr); failure != "" {
				one.Warnings = append(one.Warnings, failure)
			}
		}
		list = append(list, one)
	}
	return list
}
