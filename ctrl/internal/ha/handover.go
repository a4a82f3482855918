package ha

import (
	"maps"
	"slices"
	"time"

	"github.com/weir-lb/weir/ctrl/internal/vrrp"
)

const (
	// Another master speaks within one interval of an offer, and gets this much longer on a busy machine.
	offerMargin = time.Second
	// The operator waits meanwhile.
	longestOffer = 8 * time.Second
	// A successor's timer runs for less than one interval. Forwarding goes on meanwhile, but not for ever.
	longestResignation = time.Second
)

// A Handover is a wait for other machines to take over some groups. It shares nothing with its Machine,
// and so may be used on another goroutine.
type Handover struct {
	// Limit is how long that is worth waiting for.
	Limit  time.Duration
	groups map[vrrp.Key]vrrp.Status // as they stood at the start
	taken  func(was, is vrrp.Status) bool
}

// Remaining forgets the groups that status shows to be taken over, and returns the others.
func (h *Handover) Remaining(status map[vrrp.Key]vrrp.Status) []vrrp.Key {
	maps.DeleteFunc(h.groups, func(key vrrp.Key, was vrrp.Status) bool { return h.taken(was, status[key]) })
	return slices.Collect(maps.Keys(h.groups))
}

// Offer finds out whether others would take the appliance's roles. VRRP's backups are silent, so as master it
// resigns, and yet keeps each role until that is taken. As backup it waits to hear the master. The offer
// stands until EndOffer.
func (m *Machine) Offer(status map[vrrp.Key]vrrp.Status) *Handover {
	h := m.handover(status, vrrp.Master, vrrp.Backup)
	h.Limit = min(h.Limit+offerMargin, longestOffer)
	h.taken = func(was, is vrrp.Status) bool { return is.State != vrrp.Master && is.Heard > was.Heard }
	m.yielding = true
	return h
}

// EndOffer has the appliance stand for its roles again.
func (m *Machine) EndOffer() { m.yielding = false }

// Resign gives up all roles for good. A second call has nothing to wait for.
func (m *Machine) Resign(status map[vrrp.Key]vrrp.Status) *Handover {
	if m.stopping {
		return new(Handover)
	}
	h := m.handover(status, vrrp.Master)
	h.Limit = min(h.Limit, longestResignation)
	h.taken = func(_, is vrrp.Status) bool { return is.Master.IsValid() }
	m.stopping = true
	return h
}

// handover returns the groups in some states, with the longest of their intervals as the limit.
func (m *Machine) handover(status map[vrrp.Key]vrrp.Status, states ...vrrp.State) *Handover {
	h := &Handover{groups: make(map[vrrp.Key]vrrp.Status)}
	for key, s := range status {
		if slices.Contains(states, s.State) {
			h.groups[key] = s
			h.Limit = max(h.Limit, m.specs[key].Interval)
		}
	}
	return h
}
