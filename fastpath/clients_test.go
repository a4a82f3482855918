package fastpath

import (
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/weir-lb/weir/fastpath/internal/counters"
	"github.com/weir-lb/weir/fastpath/internal/packet"
)

func fromPort(port int) func(*frame) {
	return func(f *frame) { f.src = netip.AddrPortFrom(f.src.Addr(), uint16(port)) }
}

func TestAffinityOutlastsChangesOfTheBackendsUntilItsTimeout(t *testing.T) {
	eachFamily(t, func(t *testing.T, fam family) {
		const clients = 200
		r, port := newRig(t, rigOptions{flows: 1 << 14}), 1000
		serve := func(backends ...Backend) {
			r.serve(Service{Key: fam.key(packet.TCP), Affinity: time.Minute, Backends: backends})
		}
		visit := func() (chosen []netip.AddrPort) {
			port++
			for n := range clients {
				chosen = append(chosen, r.pass(fam.request(n, "syn").with(fromPort(port))).dst)
			}
			return chosen
		}
		a, b, c := fam.backend(0), fam.backend(1), fam.backend(2)

		serve(a, b)
		first := visit()
		same(t, "both backends are used", slices.Contains(first, a.Addr) && slices.Contains(first, b.Addr), true)
		serve(a, b, c)
		for range 3 {
			r.wait(50 * time.Second)
			same(t, "all stay while they keep coming", slices.Equal(visit(), first), true)
		}

		b.Usable = false
		serve(a, b, c)
		second := visit()
		for n := range clients {
			same(t, "moved", second[n] != first[n], first[n] == b.Addr)
		}
		b.Usable = true
		serve(a, b, c)
		same(t, "none goes back", slices.Equal(visit(), second), true)

		r.wait(61 * time.Second)
		same(t, "after the timeout, all backends are used again", slices.Contains(visit(), b.Addr), true)
	})
}

func TestAppliancesAgreeOnAClientThatTheyDoNotRemember(t *testing.T) {
	one, other := newRig(t, rigOptions{}), newRig(t, rigOptions{}) // far too small for these clients
	s := Service{Key: ipv4.key(packet.TCP), Mode: DSR, Affinity: time.Minute, Backends: []Backend{ipv4.backend(0), ipv4.backend(1), ipv4.backend(2)}}
	one.serve(s)
	other.serve(s)
	for n := range 2000 {
		syn := ipv4.request(n%1000, "syn")
		same(t, "backend", one.pass(syn.with(fromPort(n+1))).dstMAC, other.pass(syn).dstMAC)
	}
}

func TestOnlyListedSourcesStartFlowsAndOthersHearNothing(t *testing.T) {
	eachFamily(t, func(t *testing.T, fam family) {
		r := newRig(t, rigOptions{})
		serve := func(ranges ...netip.Prefix) {
			for _, s := range fam.services(FullNAT, fam.backend(0)) {
				s.SourceRanges = ranges
				r.serve(s)
			}
		}
		serve(netip.PrefixFrom(fam.clients, fam.clients.BitLen()))
		open := r.connect(fam.request(0, "syn"))
		for _, kind := range []string{"syn", "ack", "udp"} {
			out, reason := r.verdict(0, fam.request(1, kind).bytes())
			same(t, kind, reason, "source_range")
			same(t, "bytes sent", len(out), 0)
		}
		same(t, "the service's count", r.serviceStats(fam.key(packet.TCP)).Drops["source_range"], 2)

		serve(families[map[string]int{"v4": 1}[fam.name]].everywhere) // the other family's
		r.refuses(fam.request(0, "udp"), counters.DropOutOfRange)
		r.alive(open)
	})
}

func TestADrainingBackendKeepsAllItsFlowsAndGetsNoNewOnes(t *testing.T) {
	r, old, fresh := newRig(t, rigOptions{}), ipv4.backend(0), ipv4.backend(1)
	r.serve(ipv4.services(FullNAT, old)...)
	tcp, udp := r.connect(ipv4.request(0, "syn")), r.connect(ipv4.request(0, "udp"))

	old.Usable, old.Draining = false, true
	r.serve(ipv4.services(FullNAT, old, fresh)...)
	r.wait(time.Second)
	r.alive(tcp)
	r.alive(udp)
	for n := 1; n < 20; n++ {
		same(t, "a new flow's backend", r.pass(ipv4.request(n, "udp")).dst, fresh.Addr)
	}
}

func TestOneSourceDrawsOnlySoManyICMPErrors(t *testing.T) {
	r := newRig(t, rigOptions{})
	r.serve(ipv4.services(FullNAT)...)
	for range 300 {
		r.refuses(ipv4.request(0, "udp"), counters.DropNoBackend)
	}
	r.refuses(ipv4.request(1, "udp"), counters.DropNoBackend)
	same(t, "answers", r.engines[0].Count.Unreachables, 100+1)
}
