package advertise

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/weir-lb/weir/ctrl/internal/vrrp"
	"github.com/weir-lb/weir/ctrl/model"
)

// expectAnswers takes, for each of the two links, its addresses with their epochs.
func (a *appliance) expectAnswers(onEth0, onEth1 string) {
	a.Helper()
	states := new(Neighbours).Answers(a.View)
	for ifindex, want := range map[int]string{eth0.Ifindex: onEth0, eth1.Ifindex: onEth1} {
		if got := fmt.Sprint(states[ifindex].Addrs); got != "map["+want+"]" {
			a.Errorf("link %d answers for %s, want [%s]", ifindex, got, want)
		}
	}
}

func TestOnlyAddressesOnALiveLinkThatTheKernelLacksAreAnswered(t *testing.T) {
	a := newAppliance(t)
	for _, address := range []string{"192.0.2.2", "192.0.2.100", "203.0.113.1"} {
		a.put(vipAt(address))
	}
	a.SNAT = []netip.Addr{addr("198.51.100.8")}
	a.expectAnswers("192.0.2.100:1", "198.51.100.8:1")
	a.Host.Links[0].Up = false
	a.expectAnswers("", "198.51.100.8:1")
	a.Faulty = true
	a.expectAnswers("", "")
}

func TestOnlyTheMasterAnswersForAGroupsAddresses(t *testing.T) {
	a := newAppliance(t)
	for _, address := range []string{"192.0.2.100", "192.0.2.101", "203.0.113.1", "198.51.100.100"} {
		a.put(vipAt(address))
	}
	independent := vipAt("192.0.2.102")
	independent.VRRPGroup = model.NoVRRPGroup
	a.put(independent)
	orphan := vipAt("192.0.2.103")
	orphan.VRRPGroup = 9
	a.put(orphan)

	// The group lists the first address and one that is in no subnet, and adopts the second.
	a.join(vrrp.Backup, "192.0.2.100/24", "203.0.113.1/32")
	a.expectAnswers("192.0.2.102:1", "198.51.100.100:1")
	a.join(vrrp.Master, "192.0.2.100/24", "203.0.113.1/32")
	a.expectAnswers("192.0.2.100:4 192.0.2.101:4 192.0.2.102:1 203.0.113.1:4", "198.51.100.100:1")
}

func TestAPoolsAddressInNoSubnetIsAnsweredEverywhereUnlessBGPHasIt(t *testing.T) {
	a := newAppliance(t)
	v := vipAt("203.0.113.1")
	v.Origin = "default/web"
	a.put(v)
	a.expectAnswers("", "")
	a.HasBGPPeers = false
	a.expectAnswers("203.0.113.1:1", "203.0.113.1:1")

	pool := model.Range{First: addr("203.0.113.1"), Last: addr("203.0.113.9")}
	g := model.VRRPGroup{ID: 7, Priority: 100, Version: 3, AdvertInterval: time.Second, Ranges: []model.Range{pool}}
	a.place(vrrp.Backup, g)
	a.expectAnswers("", "")
	a.place(vrrp.Master, g)
	a.expectAnswers("203.0.113.1:4", "203.0.113.1:4")
}

func TestTheMasterBindsAGroupsAddressesThatHaveNoVIP(t *testing.T) {
	a := newAppliance(t)
	a.put(vipAt("192.0.2.100"))
	var n Neighbours
	expect := func(role vrrp.State, want string, wantBound bool) {
		t.Helper()
		a.join(role, "192.0.2.100/24", "198.51.100.1/24")
		links := n.Bindings(a.View)
		if got := fmt.Sprint(links[eth1.Ifindex].Addrs); len(links) != 1 || got != want {
			t.Errorf("as %s: got %v, want only %s on eth1", role, links, want)
		}
		if got := n.Bound()[addr("198.51.100.1")]; got != wantBound {
			t.Errorf("as %s: Bound is %t", role, got)
		}
	}
	expect(vrrp.Backup, "map[198.51.100.1/24:0]", false)
	expect(vrrp.Master, "map[198.51.100.1/24:4]", true)
	expect(vrrp.Backup, "map[198.51.100.1/24:0]", true) // the kernel may have it for a moment yet
}
