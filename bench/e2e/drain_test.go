package e2e

import (
	"net/netip"
	"testing"
	"time"

	"github.com/weir-lb/weir/bench/lab"
	"github.com/weir-lb/weir/ctrl"
	"github.com/weir-lb/weir/ctrl/model"
)

func TestADrainedBackendKeepsItsFlowsAndGetsNoNewOnes(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Options{Backends: 2})
	w := start(t, l, file("", tcpAndUDP(l.VIP, "", l.Backends...)))
	leaving, staying := l.Backends[0], l.Backends[1]
	tcp := dialUntil(t, l.Client, "tcp", echo(l.VIP.V4), leaving)
	udp := dialUntil(t, l.Client, "udp", echo(l.VIP.V6), leaving)
	onlyStaying := func(t *testing.T, network string, to netip.AddrPort) {
		lab.Check(t, lab.Equal("new flows to the other", l.Client.Shares(t, network, to, 40)[staying.Name], 40))
	}
	fails := func(words string, args ...string) {
		t.Helper()
		output, err := l.Balancer.Try(t, binary, append(args, "--state-dir", w.StateDir)...)
		lab.Check(t, lab.Equal("it fails", err != nil, true))
		contains(t, output, words)
	}

	contains(t, w.Run(t, "drain", "[2001:DB8:1:0::11]:7000"), "[2001:db8:1::11]:7000 is drained, with 1 flow open")
	waiting := l.Balancer.Start(t, binary, "drain", "--wait", "192.0.2.11", "--state-dir", w.StateDir)
	lab.Eventually(t, func() error { return lab.Contains(waiting.Output(), "1 flow open") })
	w.AwaitBackend(t, leaving.Machine, ctrl.BackendDrained)
	each(t, l.VIP, onlyStaying)
	tcp.Echo(t, 100_000)
	udp.Echo(t, 100)
	lab.Check(t, lab.Equal("the UDP flow's backend", udp.Backend, leaving.Name))
	lab.Check(t, lab.Equal("done waiting", waiting.Exited(), false))
	lab.Check(t, tcp.Close())
	lab.Check(t, waiting.Wait())
	contains(t, waiting.Output(), "0 flows open")

	w.Stop(t)
	w.Start(t).AwaitBackend(t, staying.Machine, ctrl.Healthy)
	each(t, l.VIP, onlyStaying)
	contains(t, w.Run(t, "status"), "192.0.2.11, [2001:db8:1::11]:7000")
	contains(t, w.Run(t, "drain", "192.0.2.12"), "192.0.2.100:7000/tcp has no healthy backend left")

	fails("no VIP has", "drain", "192.0.2.11:81")
	fails("is not a backend such as", "drain", "")
	fails("all of 192.0.2.11 is drained", "undrain", "192.0.2.11:7000")
	fails("is not drained", "undrain", "192.0.2.13")
	for _, addr := range leaving.Both() {
		w.Run(t, "undrain", addr.String())
	}
	w.AwaitBackend(t, leaving.Machine, ctrl.Healthy)
	dialUntil(t, l.Client, "tcp", echo(l.VIP.V6), leaving)
}

func TestADrainWaitsForADormantConnectionAndKeepsItsRoute(t *testing.T) {
	t.Parallel()
	l := lab.NewFor(t, model.DSR, binary, lab.Options{Backends: 1})
	const bgp = "bgp: {asn: 65001, peers: [{address: 192.0.2.1, asn: 65000}]}"
	w := start(t, l, file(bgp, vip(l.VIP, "mode: dsr", l.Backends...)))
	c := l.Client.Dial(t, "tcp", echo(l.VIP.V4))
	c.Echo(t, 1)
	speak := l.Client.Filter(t, "output", "tcp dport 7000 drop") // not even keepalives

	waiting := l.Balancer.Start(t, binary, "drain", "--wait", "192.0.2.11", "--state-dir", w.StateDir)
	lab.Within(t, time.Minute+lab.Patience, func() error {
		return lab.Contains(waiting.Output(), "0 flows open and 1 dormant")
	})
	contains(t, table(t, w, "backends"), "drained 0 (+1 dormant)")
	_, metrics := get(t, l.Balancer, "http://127.0.0.1:9871/metrics")
	contains(t, metrics, `weir_vip_dormant_flows{protocol="tcp",vip="192.0.2.100:7000"} 1`)
	t.Log("An edit has the route decided anew.")
	lab.Check(t, w.Reload(t, file(bgp, vip(l.VIP, "mode: dsr, maxConnections: 9", l.Backends...))))
	lab.Check(t, lab.Equal("the route", w.VIPs(t)[0].Route, ctrl.Announced))
	lab.Check(t, lab.Equal("done waiting", waiting.Exited(), false))

	speak()
	c.Echo(t, 100)
	lab.Check(t, c.Close())
	lab.Check(t, waiting.Wait())
	lab.Eventually(t, func() error { return lab.Contains(w.VIPs(t)[0].Route, "withdrawn") })
}
