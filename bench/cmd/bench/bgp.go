package main

import (
	"fmt"
	"net/netip"
	"strings"
	"sync"
	"time"

	"github.com/weir-lb/weir/bench/lab"
	"github.com/weir-lb/weir/bench/router"
)

const manyVIPs = 10_000

var routedVIP = lab.ParseAddrs("10.0.0.0", "2001:db8:5::10")

// A pair is two machines that announce a VIP to one router.
type pair struct {
	*lab.Lab
	router   *router.Router
	machines [2]lab.Machine
	announce [2]func([]netip.Addr)
	// through returns the machine that a flow has come through.
	through func(*lab.Conn) string
}

func newPair(t lab.T, kind router.Kind) *pair {
	p := &pair{Lab: lab.New(t, lab.Options{Backends: 1})}
	p.router = kind.Start(t, p.Router, router.Options{})
	p.machines = [2]lab.Machine{p.Balancer, p.Join(t, "balancer2", lab.OnLAN(3), 1)}
	return p
}

func (b *bench) weirPair(t lab.T, kind router.Kind) *pair {
	p := newPair(t, kind)
	file := func(addrs []netip.Addr) string {
		var vips strings.Builder
		for _, addr := range addrs {
			fmt.Fprintf(&vips, "- {address: %s, port: %d, protocol: udp, backends: [{address: %s}]}\n",
				addr, lab.EchoPort, p.Backends[0].V4)
		}
		const bgp = "bgp: {asn: 65001, peers: [{address: 192.0.2.1, asn: 65000, bfd: true}]}"
		return "interface: eth0\n" + bgp + "\nvips:\n" + vips.String()
	}
	for i, m := range p.machines {
		w := m.NewWeir(t, b.weir, file(nil)).Start(t)
		p.announce[i] = func(addrs []netip.Addr) { lab.Check(t, w.Reload(t, file(addrs))) }
	}
	p.through = func(c *lab.Conn) string { return c.Seen.Addr().String() }
	return p
}

// In birdPair, the machines answer for the VIP themselves.
func birdPair(t lab.T, kind router.Kind) *pair {
	p := newPair(t, kind)
	addresses := make(map[string]string)
	for i, m := range p.machines {
		lab.Serve(t, m).AcceptVIP(t, routedVIP)
		speaker := router.StartSpeaker(t, m)
		p.announce[i] = func(addrs []netip.Addr) { speaker.Announce(t, addrs) }
		addresses[m.Name] = m.V4.String()
	}
	p.through = func(c *lab.Conn) string { return addresses[c.Backend] }
	return p
}

func (b *bench) bgp(t lab.T) {
	for _, kind := range router.Kinds {
		inOwnLab(t, "BGP with "+kind.Name, func(t lab.T) { b.bgpWith(t, kind) })
	}
}

func (b *bench) bgpWith(t lab.T, kind router.Kind) {
	var (
		pairs       = []*pair{b.weirPair(t, kind), birdPair(t, kind)}
		cuts, loads [2]*series
		trials      []trial
	)
	for i, name := range []string{"Weir", "BIRD"} {
		cuts[i] = b.report.series("Cut link to the other machine, router "+kind.Name, name, "ms")
	}
	for i, name := range []string{"Weir", "BIRD"} {
		loads[i] = b.report.series("Announcing 10,000 VIPs, router "+kind.Name, name, "s")
		p := pairs[i]
		for _, announce := range p.announce {
			announce([]netip.Addr{routedVIP.V4})
		}
		trials = append(trials,
			func() { cuts[i].add(milliseconds(p.cut(t))) },
			func() { loads[i].add(p.load(t).Seconds()) })
	}
	interleave(b.rounds, trials)
	resets := b.report.series("Sessions reset by 10 s of saturated cores, router "+kind.Name, "Weir", "of 2")
	resets.add(pairs[0].saturate(t))
	b.report.expect(cuts[0], atMost(500))
	b.report.expect(loads[0], atMost(5))
	b.report.ratio("Weir to BIRD", cuts[0], cuts[1], reported)
	b.report.ratio("Weir to BIRD", loads[0], loads[1], reported)
}

// settle waits until the router uses both machines, and BFD has reached its full rate.
func (p *pair) settle(t lab.T) {
	p.router.AwaitForwarding(t, routedVIP.V4, p.machines[0].Addrs, p.machines[1].Addrs)
	time.Sleep(3 * time.Second) // BFD begins at one packet a second
	p.router.AwaitForwarding(t, routedVIP.V4, p.machines[0].Addrs, p.machines[1].Addrs)
}

// cut takes the first machine off the switch. No link loses its carrier, so only BFD can tell.
func (p *pair) cut(t lab.T) time.Duration {
	p.settle(t)
	var flow *lab.Conn
	lab.Eventually(t, func() error {
		flow = p.Client.Dial(t, "udp", netip.AddrPortFrom(routedVIP.V4, lab.EchoPort))
		return lab.Equal("machine", p.through(flow), p.machines[0].V4.String())
	})
	began := time.Now()
	p.LAN.Run(t, "ip", "link", "set", "dev", "balancer", "nomaster")
	defer p.LAN.Run(t, "ip", "link", "set", "dev", "balancer", "master", "bridge0")
	for {
		err := flow.TryEcho(1, 2*time.Millisecond)
		if err == nil && p.through(flow) == p.machines[1].V4.String() {
			return time.Since(began)
		}
		if time.Since(began) > lab.Patience {
			t.Fatalf("the flow has not moved")
		}
	}
}

// load times a new configuration, until all its routes are in the router's kernel.
func (p *pair) load(t lab.T) time.Duration {
	p.settle(t)
	addrs := []netip.Addr{routedVIP.V4}
	for len(addrs) < manyVIPs {
		addrs = append(addrs, addrs[len(addrs)-1].Next())
	}
	announce := func(addrs []netip.Addr) {
		p.announce[1](addrs)
		lab.Eventually(t, func() error {
			time.Sleep(30 * time.Millisecond)
			routes := p.Router.Run(t, "ip", "route", "show", "root", "10.0.0.0/16")
			return lab.Equal("routes", strings.Count("\n"+routes, "\n10."), len(addrs))
		})
	}
	defer announce(addrs[:1])
	began := time.Now()
	announce(addrs)
	return time.Since(began)
}

// saturate returns how many sessions did not last while clients and workers fought for the cores.
func (p *pair) saturate(t lab.T) (reset float64) {
	p.settle(t)
	var (
		before  [2]string
		flows   [8]*lab.Conn
		clients sync.WaitGroup
	)
	for i, m := range p.machines {
		before[i] = p.router.Session(t, m.V4)
	}
	for i := range flows {
		flows[i] = p.Client.Dial(t, "udp", netip.AddrPortFrom(routedVIP.V4, lab.EchoPort))
	}
	for _, flow := range flows {
		clients.Go(func() {
			for began := time.Now(); time.Since(began) < 10*time.Second; {
				_, _ = flow.Write([]byte("load")) // what is lost is load too
			}
		})
	}
	clients.Wait()
	for i, m := range p.machines {
		if p.router.Session(t, m.V4) != before[i] {
			reset++
		}
	}
	return reset
}
