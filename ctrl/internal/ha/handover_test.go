package ha

import (
	"net/netip"
	"testing"
	"time"

	"github.com/weir-lb/weir/ctrl/internal/placement"
	"github.com/weir-lb/weir/ctrl/internal/vrrp"
)

var other = netip.MustParseAddr("192.0.2.3")

func only(s vrrp.Status) map[vrrp.Key]vrrp.Status { return map[vrrp.Key]vrrp.Status{key: s} }

func TestAnOfferIsTakenOnlyWhenAnotherMasterSpeaksAfterIt(t *testing.T) {
	for _, role := range []vrrp.State{vrrp.Master, vrrp.Backup} {
		a := newAppliance(t)
		a.expect(preempting)
		h := a.Offer(only(vrrp.Status{State: role, Heard: 5}))
		a.expect(preempting)
		if !a.spec.Yielding || h.Limit != 1100*time.Millisecond {
			t.Errorf("as %s: Yielding is %t, and the limit %s", role, a.spec.Yielding, h.Limit)
		}
		for _, s := range []vrrp.Status{{State: vrrp.Backup, Heard: 5}, {State: vrrp.Master, Heard: 6}} {
			if len(h.Remaining(only(s))) == 0 {
				t.Errorf("as %s: %+v counts as a takeover", role, s)
			}
		}
		if len(h.Remaining(only(vrrp.Status{State: vrrp.Backup, Heard: 6}))) > 0 {
			t.Errorf("as %s: a takeover goes unnoticed", role)
		}
		a.EndOffer()
		a.expect(preempting)
		if a.spec.Yielding {
			t.Error("the offer outlasts EndOffer")
		}
	}
}

func TestResigningIsForGoodAndWaitsOnceForASuccessor(t *testing.T) {
	a := newAppliance(t)
	a.setGroup(func(g *placement.Group) { g.AdvertInterval = time.Minute })
	a.expect(preempting)
	master := only(vrrp.Status{State: vrrp.Master})
	h := a.Resign(master)
	a.expect(ineligible)
	if h.Limit != longestResignation || len(h.Remaining(only(vrrp.Status{State: vrrp.Idle}))) != 1 {
		t.Errorf("it does not wait for a successor, or for %s", h.Limit)
	}
	if len(h.Remaining(only(vrrp.Status{State: vrrp.Idle, Master: other}))) > 0 {
		t.Error("a successor goes unnoticed")
	}
	if len(a.Resign(master).Remaining(master)) > 0 || a.Serving() {
		t.Error("it would wait again, or tells its peers that it serves")
	}
}

func TestFollowTellsOfEachChangeOfRole(t *testing.T) {
	a := newAppliance(t)
	g := a.Roles().Groups[0]
	for i, c := range []struct {
		status           vrrp.Status
		moved, succeeded bool
		epoch            int
	}{
		{status: vrrp.Status{State: vrrp.Backup, Master: other}},
		{status: vrrp.Status{State: vrrp.Master, Epoch: 1, Takeovers: 1}, moved: true, epoch: 1},
		{status: vrrp.Status{State: vrrp.Master, Epoch: 2, Takeovers: 1}, epoch: 2},
		{status: vrrp.Status{State: vrrp.Idle, Epoch: 2, Takeovers: 1}, moved: true},
		{status: vrrp.Status{State: vrrp.Idle, Epoch: 2, Takeovers: 1, Master: other}, succeeded: true},
		{status: vrrp.Status{State: vrrp.Backup, Epoch: 2, Takeovers: 1, Master: other}},
	} {
		got := a.Follow(a.now, only(c.status))
		if got.Moved[g] != c.moved || got.Succeeded != c.succeeded || a.Roles().Epoch(g) != c.epoch {
			t.Errorf("step %d: got %+v in epoch %d, want %+v", i, got, a.Roles().Epoch(g), c)
		}
	}
}
