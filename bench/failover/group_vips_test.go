package failover

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"github.com/weir-lb/weir/bench/lab"
	"github.com/weir-lb/weir/ctrl"
)

// both starts a master and its backup from one file.
func (p *pair) both(addrs []lab.Addrs, lines ...string) (a, b *lab.Weir) {
	p.t.Helper()
	a = p.start(p.a, append([]string{group(150, "", addrs...)}, lines...)...)
	awaitRole(p.t, a, ctrl.Master)
	b = p.start(p.b, append([]string{group(100, "", addrs...)}, lines...)...)
	awaitRole(p.t, b, ctrl.Backup)
	return a, b
}

// open makes a flow of each kind, which must reach its backend from source.
func (p *pair) open(vip, source lab.Addrs) (conns []*lab.Conn) {
	p.t.Helper()
	for _, addr := range vip.Both() {
		for _, network := range []string{"tcp", "udp"} {
			conn := p.Client.Dial(p.t, network, echo(addr))
			conn.Echo(p.t, 100)
			lab.Check(p.t, lab.Equal("source", conn.Seen.Addr(), source.Like(addr)))
			conns = append(conns, conn)
		}
	}
	return conns
}

func expectOpen(t *testing.T, conns []*lab.Conn) {
	t.Helper()
	for _, conn := range conns {
		seen := conn.Seen
		lab.Eventually(t, func() error { return conn.TryEcho(100, lab.Patience/4) })
		lab.Check(t, lab.Equal("source", conn.Seen, seen))
	}
}

// awaitCopies waits until an appliance has a flow of each VIP on some addresses.
func awaitCopies(t *testing.T, w *lab.Weir, addrs lab.Addrs) {
	t.Helper()
	lacks := func(v ctrl.VIPStatus) bool { return v.Address == addrs.Like(v.Address) && v.Flows == 0 }
	lab.Eventually(t, func() error {
		return lab.Equal("flows are missing", slices.ContainsFunc(w.VIPs(t), lacks), false)
	})
}

// outlastMaster fails over and back, with flows that come from source.
func (p *pair) outlastMaster(a, b *lab.Weir, vip, source lab.Addrs) {
	t := p.t
	awaitSync(t, b)
	conns := p.open(vip, source)
	awaitCopies(t, b, vip)
	lab.Check(t, lab.Equal("warnings", fmt.Sprint(a.Status(t).Warnings), "[]"))

	a.Kill()
	awaitRole(t, b, ctrl.Master)
	expectOpen(t, conns)
	conns = append(conns, p.open(vip, source)...)

	awaitRole(t, a.Start(t), ctrl.Master)
	awaitRole(t, b, ctrl.Backup)
	b.Stop(t)
	expectOpen(t, conns)
}

func TestWithoutSNATAddressesFlowsComeFromTheVIPAndOutlastTheirMaster(t *testing.T) {
	p := newPair(t, 1)
	a, b := p.both([]lab.Addrs{gateway, p.VIP}, p.sync(), "vips:", entries(p.VIP, "", p.Backends...))
	p.outlastMaster(a, b, p.VIP, p.VIP)
}

func TestTheFlowsOfARoutedVIPComeFromItsNextHopAndOutlastTheirMaster(t *testing.T) {
	p := newPair(t, 1)
	routed := lab.Addrs{V4: netip.MustParseAddr("203.0.113.80"), V6: netip.MustParseAddr("2001:db8:80::80")}
	for _, addr := range routed.Both() {
		p.Router.Sh(t, fmt.Sprintf("ip route add %s via %s", addr, gateway.Like(addr)))
	}
	start := func(m lab.Machine, priority int, role ctrl.Role) *lab.Weir {
		w := p.start(m, group(priority, "", gateway, routed), "persist: true",
			"bpfDir: "+m.BPFDir(t), p.sync(), "vips:", entries(routed, "", p.Backends...))
		awaitRole(t, w, role)
		return w
	}
	p.outlastMaster(start(p.a, 150, ctrl.Master), start(p.b, 100, ctrl.Backup), routed, gateway)
}

func TestAVIPIsNoSourceWhereTheRepliesWouldBeLost(t *testing.T) {
	p := newPair(t, 2)
	direct := p.Backends[0]
	other := lab.OnLAN(101)
	direct.AcceptVIP(t, p.VIP)
	vips := entries(p.VIP, "", direct) + entries(other, "", p.Backends[1]) +
		fmt.Sprintf("- {address: %s, port: 80, mode: dsr, backends: [{address: %s}]}\n", p.VIP.V4, direct.V4) +
		fmt.Sprintf("- {address: '%s', port: 80, mode: dsr, backends: [{address: '%s'}]}\n", p.VIP.V6, direct.V6)
	a := p.start(p.a, group(150, "", p.VIP), p.sync(), "vips:", vips)
	awaitRole(t, a, ctrl.Master)
	p.open(p.VIP, p.a.Addrs) // which its backend holds
	p.open(other, other)
	awaitStatus(t, a, "lacks snatAddresses")

	t.Log("Sources that the operator has chosen stay.")
	own := lab.OnLAN(90)
	lab.Check(t, a.Reload(t, file(group(150, "", p.VIP), p.sync(), "snat: {addresses: "+quoted(own)+"}", "vips:", vips)))
	p.open(other, own)
}

func TestAFlowFromAVIPTakesNoneOfItsPorts(t *testing.T) {
	p := newPair(t, 1)
	wide := fmt.Sprintf("- {address: %s, portRange: 30000-60000, protocol: udp, backends: [{address: %s}]}",
		p.VIP.V4, p.Backends[0].V4)
	awaitRole(t, p.start(p.a, group(150, "", p.VIP), p.sync(),
		"vips:", entries(p.VIP, "", p.Backends...)+wide), ctrl.Master)
	for range 40 {
		conn := p.Client.Dial(t, "udp", echo(p.VIP.V4))
		conn.Echo(t, 1)
		served := conn.Seen.Port() >= 30000 && conn.Seen.Port() <= 60000
		lab.Check(t, lab.Equal(fmt.Sprint(conn.Seen, " is a free port of the VIP"),
			conn.Seen.Addr() == p.VIP.V4 && !served, true))
	}
}

func TestAVIPFollowsTheOneGroupOfItsLink(t *testing.T) {
	p := newPair(t, 1)
	added := lab.OnLAN(120)
	vips := "vips:\n" + entries(p.VIP, "", p.Backends...)
	a, b := p.both([]lab.Addrs{p.VIP}, p.sync(), vips)
	vips += entries(added, "", p.Backends...)
	lab.Check(t, a.Reload(t, file(group(150, "", p.VIP), p.sync(), vips)))
	lab.Check(t, b.Reload(t, file(group(100, "", p.VIP), p.sync(), vips)))
	awaitSync(t, b)
	for range 10 {
		p.Router.Sh(t, "ip neigh flush dev eth0")
		p.dial(added)
	}
	lab.Check(t, lab.Equal("packets at the backup", b.Status(t).Workers[0].Received, 0))
	conns := p.open(added, added)
	awaitCopies(t, b, added)

	a.Kill()
	p.at(added, p.b)
	expectOpen(t, conns)
}

func TestAVIPBetweenTwoGroupsNamesItsOwn(t *testing.T) {
	p := newPair(t, 1)
	groups := func(first, second int) string {
		return fmt.Sprintf(`vrrpInstances:
- {id: 7, priority: %d, advertInterval: 200ms, virtualIPAddresses: [192.0.2.98]}
- {id: 8, priority: %d, advertInterval: 200ms, virtualIPAddresses: [192.0.2.99]}`, first, second)
	}
	vip := func(keys string) string {
		return fmt.Sprintf("vips: [{address: %s, port: %d, backends: [{address: %s}], %s}]",
			p.VIP.V4, lab.EchoPort, p.Backends[0].V4, keys)
	}
	a, b := p.start(p.a, groups(150, 100), vip("vrrpInstance: 8")), p.start(p.b, groups(100, 150), vip("vrrpInstance: 8"))
	answeredBy := func(m lab.Machine, addr netip.Addr) {
		t.Helper()
		lab.Eventually(t, func() error {
			p.Router.Sh(t, "ip neigh flush dev eth0")
			_ = p.Client.Ping(t, addr)
			return lab.Equal("who answers for "+addr.String(), p.Router.NeighbourMAC(t, addr), mac(t, m.Host))
		})
	}
	answeredBy(p.b, p.VIP.V4)

	err := a.Reload(t, file(groups(150, 100), vip("")))
	lab.Check(t, lab.Contains(fmt.Sprint(err), "vips[0].vrrpInstance", "groups 7 and 8"))
	lab.Check(t, a.Reload(t, file(groups(150, 100), vip("vrrpInstance: 7"))))
	lab.Check(t, b.Reload(t, file(groups(100, 150), vip("vrrpInstance: 7"))))
	answeredBy(p.a, p.VIP.V4)
}
