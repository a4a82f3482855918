package fastpath

import (
	"net/netip"
	"testing"
	"time"

	"github.com/weir-lb/weir/fastpath/internal/counters"
	"github.com/weir-lb/weir/fastpath/internal/packet"
)

func TestTheNarrowestRangeWinsWhicheverCameFirst(t *testing.T) {
	ranges := make([]Service, 2)
	for i, last := range []uint16{90, 99} {
		ranges[i] = ipv4.services(FullNAT, ipv4.backend(i))[0]
		ranges[i].LastPort = last
	}
	for first := range ranges {
		r := newRig(t, rigOptions{})
		r.serve(ranges[first])
		r.serve(ranges[1-first])
		same(t, "backend", r.pass(ipv4.request(0, "syn")).dst, ipv4.backend(0).Addr)
	}
}

func TestAVIPThatIsAddedIsNoLongerOutside(t *testing.T) {
	r := gatewayRig(t, ipv4, ipv4.egress(1, ipv4.backends.Masked()))
	out := ipv4.outbound(1, "udp")
	vip := Service{Key: Key{Addr: netip.AddrPortFrom(out.dst.Addr(), 80), Protocol: packet.TCP}}

	r.serve(vip)
	r.refuses(out, counters.DropClosedPort)
	r.check(r.publish(Update{Removed: []Key{vip.Key}}))
	r.pass(out)
}

// A worker may open a flow by the old table just after the first sweep. A writer of its own stands in for that one.
func TestAFlowThatRacesWithAFirewallEditIsEndedByTheNextSweep(t *testing.T) {
	r := newRig(t, rigOptions{})
	services := ipv4.services(FullNAT, ipv4.backend(0))
	r.serve(services...)
	r.connect(ipv4.request(0, "syn"))
	late := r.onlyFlow()

	r.serve(withPolicy(Policy{Name: "closed", Firewall: []Rule{{}}}, services...)...)
	r.wait(time.Second)
	same(t, "flows after the first sweep", r.flows.Len(), 0)
	r.newWriter(r.counters.Workers[0]).Merge(&late, late.Seen, func() bool { return true })
	same(t, "flows, with the late one", r.flows.Len(), 1)
	r.wait(time.Second)
	same(t, "flows after the second sweep", r.flows.Len(), 0)
}

func TestANewSourceAddressAsksForThePeersFlowsAgain(t *testing.T) {
	r := newRig(t, rigOptions{})
	for range 2 {
		r.setHost(func(h *Host) { h.SNAT = []netip.Addr{plus(ipv4.self.Addr(), 1)} })
		_, revivals := r.replica.Generation()
		same(t, "revivals", revivals, 1)
	}
}
