package fastpath

import (
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/weir-lb/weir/fastpath/internal/counters"
	"github.com/weir-lb/weir/fastpath/internal/flow"
	"github.com/weir-lb/weir/fastpath/internal/packet"
)

func TestCopiesOfABareACKEstablishNothing(t *testing.T) {
	r := newRig(t, rigOptions{})
	r.serve(ipv4.services(DSR, ipv4.backend(0))...)
	for range 3 {
		r.pass(ipv4.request(0, "ack"))
	}
	same(t, "state", r.stateOf(ipv4.request(0, "ack")), flow.Opening)
	r.pass(ipv4.request(0, "ack").with(func(f *frame) { f.ack += 1000 }))
	same(t, "state, once it goes on", r.stateOf(ipv4.request(0, "ack")), flow.Established)
}

func TestForgedDSRFlowsDenyNoOtherVIP(t *testing.T) {
	const size = 1024
	for name, stride := range map[string]int{"one by one": 1, "many first packets first": size / 2} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, rigOptions{flows: size})
			r.serve(ipv4.onPort(80, DSR, ipv4.backend(0)), ipv4.onPort(81, FullNAT, ipv4.backend(0)), ipv4.onPort(82, DSR, ipv4.backend(0)))
			var pinned []*session // which the hash would not find again
			for n := range 20 {
				pinned = append(pinned, r.dial(ipv4.request(n, "syn").ports(1, 80+n%2*2), DSR))
			}
			draining := ipv4.backend(0)
			draining.Usable, draining.Draining = false, true
			r.serve(ipv4.onPort(80, DSR, draining, ipv4.backend(1)), ipv4.onPort(82, DSR, draining, ipv4.backend(1)))
			flood := func(from int) {
				for first := from; first < from+4*size; first += stride {
					for n := first; n < first+stride; n++ {
						r.pass(ipv4.request(1000+n, "ack"))
					}
					for n := first + stride - 1; n >= first; n-- { // the latest first, since the earliest may have been evicted
						r.pass(ipv4.request(1000+n, "ack").with(func(f *frame) { f.ack++ }))
					}
				}
			}
			flood(0)
			same(t, "the flood has seven eighths of the table", r.flows.Held() >= size*7/8, true)
			same(t, "and much of the rest", r.flows.Held() > size*15/16, stride > 1)

			var others []*session
			for n := range size / 4 {
				others = append(others, r.dial(ipv4.request(n, "syn").ports(2, 81), FullNAT), r.dial(ipv4.request(n, "syn").ports(2, 82), DSR))
			}
			flood(4 * size)
			for _, s := range slices.Concat(others, pinned) {
				s.expect("of a real flow", flow.Established)
			}
		})
	}
}

func TestSilentDSRFlowsStopCounting(t *testing.T) {
	r := newRig(t, rigOptions{flows: 1024})
	s := ipv4.onPort(80, DSR, ipv4.backend(0))
	s.MaxConnections, s.MaxPerSource, s.LeastConnections = 10, 1, true
	r.serve(s)
	var silent []*session
	for n := range 10 {
		silent = append(silent, r.dial(ipv4.request(n, "syn"), DSR))
	}
	r.refuses(ipv4.request(10, "syn"), counters.DropConnectionLimit)

	s.Backends = append(s.Backends, ipv4.backend(1))
	r.serve(s)
	r.wait(50 * time.Second)
	stats := r.serviceStats(s.Key)
	same(t, "open and dormant", [2]uint64{stats.Flows, stats.DormantFlows}, [2]uint64{0, 10})
	for n := range 10 {
		r.dial(ipv4.request(n, "syn").ports(1, 80), DSR)
	}
	same(t, "the first backend's new flows", r.serviceStats(s.Key).Backends[ipv4.backend(0).Addr].Flows, 5)

	r.wait(time.Hour)
	for _, idle := range silent {
		same(t, "an idle flow's backend", r.pass(idle.lose(client, "ack", 1)).dstMAC, ipv4.backend(0).Hop.MAC)
		idle.expect("once it has spoken", flow.Established)
	}
}

func TestAPeerAgreesOnWhichFlowsAreDormant(t *testing.T) {
	b0 := ipv4.backend(0)
	b0.Addr = netip.AddrPortFrom(b0.Addr.Addr(), 80)
	a, from := replicated(t, ipv4.services(DSR, b0)...)
	b, to := replicated(t, ipv4.services(DSR, b0)...)
	busy := a.dial(ipv4.request(0, "syn"), DSR)
	a.dial(ipv4.request(1, "syn"), DSR)
	for second := range 200 {
		a.now += time.Second
		busy.send(client, "ack", 1)
		a.wait(0)
		b.wait(time.Second)
		to.Insert(slices.Collect(from.Changes()))
		if second > 50 {
			if second%70 == 0 {
				to.Insert(slices.Collect(from.Flows()))
			}
			same(t, "open flows on the peer", b.serviceStats(ipv4.key(packet.TCP)).Flows, 1)
		}
	}
}

func TestAPeersDSRFlowsGiveWayToItsNATFlows(t *testing.T) {
	b0 := ipv4.backend(0)
	b0.Addr = netip.AddrPortFrom(b0.Addr.Addr(), 80)
	services := []Service{ipv4.onPort(80, DSR, b0), ipv4.onPort(81, FullNAT, b0)}
	a, from := replicated(t, services...)
	b, to := replicated(t, services...)
	for n := range 3 * MinFlows {
		a.dial(ipv4.request(n, "syn"), DSR)
	}
	to.Insert(slices.Collect(from.Changes()))
	for n := range MinFlows / 2 {
		s := a.dial(ipv4.request(n, "syn").ports(1, 81), FullNAT)
		same(t, "refusals", to.Insert(slices.Collect(from.Changes())), Refusals{})
		s.rig = b
		s.exchange()
	}
}
