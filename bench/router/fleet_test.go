package router_test

import (
	"testing"
	"time"

	"github.com/weir-lb/weir/bench/lab"
	"github.com/weir-lb/weir/bench/router"
)

// A fleet is two appliances with one file, and two backends.
type fleet struct {
	site
	router   *router.Router
	machines []lab.Machine
	weirs    []*lab.Weir
}

func newFleet(s site, o router.Options, mode, keys string) fleet {
	t := s.t
	f := fleet{s, s.Start(t, s.Router, o), []lab.Machine{s.Balancer, s.Join(t, "balancer2", lab.OnLAN(3), 1)}, nil}
	for _, b := range append(s.Backends, lab.Serve(t, s.Join(t, "backend2", lab.OnLAN(12), 1))) {
		b.AcceptVIP(t, routed)
	}
	config := file("drainDelay: 2s, peers: [{address: 192.0.2.1, asn: 65000, "+keys+"}]",
		vip(routed.V4.String(), "mode: "+mode, 12), vip(routed.V6.String(), "mode: "+mode, 12))
	for _, m := range f.machines {
		f.weirs = append(f.weirs, m.NewWeir(t, binary, config).Start(t))
	}
	f.uses(0, 1)
	return f
}

func (f fleet) uses(appliances ...int) {
	f.t.Helper()
	var hops []lab.Addrs
	for _, i := range appliances {
		hops = append(hops, f.machines[i].Addrs)
	}
	for _, addr := range routed.Both() {
		f.router.AwaitForwarding(f.t, addr, hops...)
	}
}

// open returns connections of which some go through each appliance, in each family.
func (f fleet) open() (conns []*lab.Conn) {
	f.t.Helper()
	for range 40 {
		for _, addr := range routed.Both() {
			conns = append(conns, f.Client.Dial(f.t, "tcp", echo(addr)))
		}
	}
	for _, w := range f.weirs {
		for _, v := range w.VIPs(f.t) {
			lab.Check(f.t, lab.Equal(v.Key().String()+" has flows on each appliance", v.FlowsOpened > 0, true))
		}
	}
	return conns
}

func echoAll(t *testing.T, conns []*lab.Conn) {
	t.Helper()
	for _, c := range conns {
		c.Echo(t, 3000)
	}
}

func TestECMPSpreadsFullNAT(t *testing.T) {
	withEach(t, func(t *testing.T, s site) { echoAll(t, newFleet(s, plain, "fullnat", "").open()) })
}

func TestUnderDSRNoConnectionMissesAnAppliance(t *testing.T) {
	withEach(t, func(t *testing.T, s site) {
		// Slower than the manual's, since other tests share the machine.
		f := newFleet(s, router.Options{}, "dsr",
			"bfd: true, bfdTimers: {transmitInterval: 100ms, receiveInterval: 1s, multiplier: 30}")
		conns := f.open()
		for _, w := range f.weirs {
			peer(t, w, "State:established", "BFD:up")
		}
		documented(t, s, `weir_bgp_bfd_up{origin="file",peer="192.0.2.1"} 1`)

		t.Log("A link goes silent, which only BFD can tell before the hold time ends.")
		s.LAN.Sh(t, "ip link set dev balancer nomaster")
		f.uses(1)
		echoAll(t, conns)
		peer(t, f.weirs[0], "State:connecting", "BFD:down")
		lab.Check(t, lab.Contains(f.weirs[0].Output(), "BFD: the peer has stopped answering"))
		s.LAN.Sh(t, "ip link set dev balancer master bridge0")
		f.uses(0, 1)
		echoAll(t, conns)

		f.weirs[1].Kill()
		echoAll(t, conns)
		f.uses(0)
	})
}

func TestDrain(t *testing.T) {
	withEach(t, func(t *testing.T, s site) {
		f := newFleet(s, plain, "dsr", "")
		conns := f.open()
		w := f.weirs[0]
		others := []string{"203.0.113.10/32 192.0.2.3", "2001:db8:5::10/128 2001:db8:1::3"}
		slowDrain := file("drainDelay: 10m, peers: ["+tor+"]",
			vip(routed.V4.String(), "mode: dsr", 12), vip(routed.V6.String(), "mode: dsr", 12))
		lab.Check(t, w.Reload(t, slowDrain))
		drain := s.Balancer.Start(t, binary, "drain", "--state-dir", w.StateDir)
		f.router.Await(t, append(others, route4+" 65535:0", route6+" 65535:0")...)
		f.uses(1)
		echoAll(t, conns)
		lab.Check(t, lab.Contains(w.Run(t, "undrain"), "is in service"))
		lab.Check(t, lab.Equal("the first command fails", drain.Wait() != nil, true))
		f.uses(0, 1)

		w = f.weirs[1]
		began := time.Now()
		lab.Check(t, lab.Contains(w.Run(t, "drain"), "routes are withdrawn"))
		lab.Check(t, lab.Equal("it waited", time.Since(began) >= 2*time.Second, true))
		f.router.Await(t, route4, route6)
		echoAll(t, conns)
		lab.Check(t, w.Reload(t, slowDrain))
		lab.Check(t, lab.Equal("phase after a longer delay is set", w.Status(t).Drain, "drained"))

		t.Log("It forwards what still arrives, and stays drained through a restart.")
		s.Client.Dial(t, "tcp", echo(routed.V4))
		w.Stop(t)
		peer(t, w.Launch(t), "State:established", "Advertised:0")
		lab.Check(t, lab.Contains(w.Run(t, "status"), "no: it is drained"))
		s.Router.Sh(t, "ip route add 203.0.113.10 via 192.0.2.3 metric 1")
		echoAll(t, conns)
		lab.Check(t, lab.Equal("it has forwarded", w.VIPs(t)[0].PacketsIn > 0, true))
	})
}

func TestOnlyItsGroupsMasterAnnouncesANATVIP(t *testing.T) {
	withEach(t, func(t *testing.T, s site) {
		r := s.Start(t, s.Router, plain)
		s.Backends[0].RouteVia(t, lab.OnLAN(99))
		start := func(m lab.Machine, priority string) *lab.Weir {
			return m.NewWeir(t, binary,
				file("drainDelay: 0s, peers: ["+tor+"]", vip("203.0.113.10", "mode: nat"), vip("203.0.113.11", ""))+
					"vrrpInstances: [{id: 1, advertInterval: 300ms, "+
					"virtualIPAddresses: [192.0.2.99, 203.0.113.10, 203.0.113.11], priority: "+priority+"}]").Start(t)
		}
		first, second := start(s.Balancer, "150"), start(s.Join(t, "balancer2", lab.OnLAN(3), 1), "100")
		r.Await(t, route4, "203.0.113.11/32 192.0.2.2", "203.0.113.11/32 192.0.2.3")
		r.AwaitForwarding(t, routed.V4, s.Balancer.Addrs)
		lab.Check(t, lab.Equal("the backend sees", s.Client.Dial(t, "tcp", echo(routed.V4)).Seen.Addr(), s.Client.V4))
		lab.Check(t, lab.Contains(second.Run(t, "vips"), "not the master of VRRP group 1"))

		first.Stop(t)
		r.Await(t, "203.0.113.10/32 192.0.2.3", "203.0.113.11/32 192.0.2.3")
		r.AwaitForwarding(t, routed.V4, lab.OnLAN(3))
		s.Client.Dial(t, "tcp", echo(routed.V4))
	})
}
