package fastpath

import (
	"testing"
	"time"

	"github.com/weir-lb/weir/fastpath/internal/counters"
	"github.com/weir-lb/weir/fastpath/internal/flow"
	"github.com/weir-lb/weir/fastpath/internal/packet"
	"github.com/weir-lb/weir/fastpath/internal/table"
)

// restart keeps nothing but the table's memory.
func (r *rig) restart() {
	flows, err := flow.Adopt(r.memory)
	r.check(err)
	r.assemble(flows, []table.Link{{Ifindex: ifindex, MAC: packet.NewMAC(ourMAC), MTU: 1500, TunnelMTU: 1500}}, 1)
	r.inherit()
}

func TestInheritedFlowsAreForwardedBeforeAnyUpdateAndEndOnlyOnceAllIsKnown(t *testing.T) {
	eachFamily(t, func(t *testing.T, fam family) {
		r := newRig(t, rigOptions{})
		r.setHost(func(h *Host) {
			h.Routes = []Route{{Prefix: fam.everywhere, Gateways: []Hop{{Ifindex: ifindex, MAC: routerMAC}}}}
		})
		r.serve(fam.services(FullNAT, fam.backend(0))...)
		kept, datagrams := r.connect(fam.request(0, "syn")), r.connect(fam.request(0, "udp"))
		draining := fam.backend(0)
		draining.Usable, draining.Draining = false, true
		r.serve(fam.services(FullNAT, draining, fam.backend(1))...)
		orphan := r.connect(fam.request(1, "syn"))

		r.restart()
		r.wait(time.Second)
		r.alive(kept)
		same(t, "a SYN is answered", r.batch(0, fam.request(9, "syn").bytes())[0] != nil, false)

		draining.Hop = Hop{} // as while its neighbour is being resolved
		r.setHost(func(*Host) {})
		r.serve(fam.services(FullNAT, fam.backend(2), draining)...)
		r.alive(orphan)
		r.publisher.Settle()
		r.wait(time.Second)
		r.alive(kept)
		r.alive(datagrams)
		r.refuses(orphan.fromClient("ack"), counters.DropNoFlow)
		same(t, "open flows", r.serviceStats(fam.key(packet.TCP)).Flows, 1)
		same(t, "a new flow's backend", r.connect(fam.request(2, "syn")).backend.src, fam.backend(2).Addr)
	})
}

func TestARangeThatWasEditedKeepsItsFlowsThroughARestart(t *testing.T) {
	r, s := newRig(t, rigOptions{}), ipv4.services(FullNAT, ipv4.backend(0))[0]
	s.LastPort = 90
	r.serve(s)
	c, old := r.connect(ipv4.request(0, "syn")), s.Key
	s.LastPort = 99
	r.check(r.publish(Update{Services: []Service{s}, Removed: []Key{old}}))

	r.restart()
	r.setHost(func(*Host) {})
	r.serve(s)
	r.publisher.Settle()
	r.alive(c)
}
