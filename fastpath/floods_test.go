package fastpath

import (
	"net/netip"
	"testing"
	"time"

	"github.com/weir-lb/weir/fastpath/internal/counters"
	"github.com/weir-lb/weir/fastpath/internal/packet"
)

func TestEachFlowGetsAPortOfItsOwnUntilNoneIsLeft(t *testing.T) {
	eachFamily(t, func(t *testing.T, fam family) {
		const ports = 50
		r := newRig(t, rigOptions{flows: 1024})
		r.setHost(func(h *Host) { h.Ports = portRange(3000, ports) })
		r.serve(fam.services(FullNAT, fam.backend(0))...)

		// Half-open flows yield their ports, to each other and then to real clients.
		for n := range 10 * ports {
			r.pass(fam.request(1000+n, "syn"))
		}
		var talks []conversation
		for n := range ports {
			talks = append(talks, r.connect(fam.stranger(n)))
			if port := talks[n].backend.dst.Port(); port < 3000 || port >= 3000+ports {
				t.Fatalf("port %d is the host's", port)
			}
		}
		r.refuses(fam.request(ports, "syn"), counters.DropNoPort)
		for _, c := range talks {
			r.alive(c)
		}

		r.wait(time.Second) // searches are short just after one has failed
		// An address of the fast path's own has ports that the host's lacks.
		b, extra := fam.backend(0), plus(fam.self.Addr(), 1)
		b.Sources = append(b.Sources, Source{Addr: extra})
		r.serve(fam.services(FullNAT, b)...)
		for n := range 10 * ports {
			same(t, "source", r.connect(fam.request(ports+n, "syn")).backend.dst.Addr(), extra)
		}
	})
}

// Closed connections hold every port, and a hundred handshakes are under way at any time.
func TestClosedFlowsYieldTheirPortsBeforeHandshakesDo(t *testing.T) {
	const inFlight = 100
	r := newRig(t, rigOptions{flows: 8192})
	r.setHost(func(h *Host) { h.Ports = portRange(3000, 2000) })
	r.serve(ipv4.services(FullNAT, ipv4.backend(0))...)
	var talks []conversation
	for n := range 6000 {
		r.now += time.Millisecond
		syn := ipv4.request(n, "syn")
		talks = append(talks, conversation{syn, r.pass(syn).answer("")})
		if n < inFlight {
			continue
		}
		c := talks[n-inFlight]
		same(t, "client", r.pass(c.fromBackend("syn ack").with(func(f *frame) { f.seq-- })).dst, c.client.src)
		r.pass(c.fromClient("fin ack"))
		r.pass(c.fromBackend("fin ack"))
		r.pass(c.fromClient("ack").with(func(f *frame) { f.ack++ }))
	}
}

func TestThirtyThousandFlowsFitOnOneBackend(t *testing.T) {
	r := newRig(t, rigOptions{flows: 40000})
	r.setHost(func(h *Host) { h.Ports = append(portRange(1024, 31744), portRange(61000, 4536)...) }) // the kernel's default
	r.serve(ipv4.services(FullNAT, ipv4.backend(0))...)
	for n := range 30000 {
		r.pass(r.pass(ipv4.request(n, "udp")).answer("udp"))
	}
	same(t, "flows", r.flows.Len(), 30000)
}

func TestTwoVIPsOnOneBackendNeverShareAPort(t *testing.T) {
	r := onePortRig(t, ipv4, FullNAT, true)
	other := Key{Addr: netip.AddrPortFrom(ipv4.vip.Addr(), 81), Protocol: packet.TCP}
	r.serve(Service{Key: other, Backends: []Backend{ipv4.backend(0)}})
	c := r.connect(ipv4.request(0, "syn"))

	r.refuses(c.client.with(func(f *frame) { f.dst = other.Addr }), counters.DropNoPort)
	r.alive(c)
}

func TestAFullTableRefusesNATAndForwardsDSRByHash(t *testing.T) {
	r := newRig(t, rigOptions{})
	backends := []Backend{ipv4.backend(0), ipv4.backend(1)}
	r.serve(ipv4.services(FullNAT, backends...)...)
	var talks []conversation
	for n := range MinFlows * 15 / 16 {
		r.pass(ipv4.request(1000+n, "syn"))
		talks = append(talks, r.connect(ipv4.request(n, "syn")))
	}
	r.refuses(ipv4.request(500, "syn"), counters.DropTableFull)

	services := ipv4.services(DSR, append(backends, ipv4.backend(2))...)
	services[0].LeastConnections = true
	r.serve(services...)
	for n := 500; n < 520; n++ {
		same(t, "backend", r.pass(ipv4.request(n, "ack")).dstMAC, r.pass(ipv4.request(n, "syn")).dstMAC)
	}
	same(t, "untracked packets", r.engines[0].Count.Untracked, 40)
	for _, c := range talks {
		r.alive(c)
	}
}

func TestSYNLimitIsDividedAmongWorkers(t *testing.T) {
	eachFamily(t, func(t *testing.T, fam family) {
		r := newRig(t, rigOptions{flows: 1024, workers: 3})
		services := fam.services(FullNAT, fam.backend(0))
		for i := range services {
			services[i].Limit = Limit{PerSecond: 30, Burst: 60}
		}
		r.serve(services...)
		port := uint16(0)
		passed := func(kind string, workers ...int) (n int) {
			for i := range 300 {
				port++
				f := fam.request(0, kind).with(func(f *frame) { f.src = netip.AddrPortFrom(f.src.Addr(), port) })
				if _, reason := r.verdict(workers[i%len(workers)], f.bytes()); reason == "" {
					n++
				}
			}
			return n
		}
		c := r.connect(fam.request(0, "syn"))
		r.now += time.Minute

		same(t, "the burst on one queue", passed("syn", 0), 20)
		r.refuses(c.client, counters.DropRateLimited) // a SYN gains nothing from having a flow
		r.alive(c)
		same(t, "datagrams", passed("udp", 0), 300)
		r.now += time.Second
		same(t, "a second's worth on one queue", passed("syn", 0), 10)
		r.now += time.Minute
		same(t, "the burst on all queues", passed("syn", 0, 1, 2), 60)
		r.now += time.Second
		same(t, "a second's worth on all queues", passed("syn", 0, 1, 2), 30)
	})
}
