package failover

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/weir-lb/weir/bench/lab"
	"github.com/weir-lb/weir/ctrl"
)

// gatewayGroup has an address of the LAN in each family, with its subnet.
const gatewayGroup = "vrrpInstances: [{id: 7, advertInterval: 200ms, virtualIPAddresses: [192.0.2.99/24, '2001:db8:1::99/64']}]"

func awaitAddress(t *testing.T, port lab.Port, addrs lab.Addrs, want bool) {
	t.Helper()
	for _, addr := range addrs.Both() {
		lab.Eventually(t, func() error { return lab.Equal(fmt.Sprint("it has ", addr), port.Has(t, addr), want) })
	}
}

func TestAMasterWhoseOwnAddressComesAndGoesKeepsItAndSendsFromIt(t *testing.T) {
	for _, promote := range []string{"0", "1"} {
		t.Run("promote_secondaries="+promote, func(t *testing.T) {
			p := newPair(t, 1)
			p.a.Sysctl(t, "ipv4/conf/all/promote_secondaries="+promote, "ipv4/conf/eth0/promote_secondaries="+promote)
			w := p.start(p.a, gatewayGroup, "vips:", entries(p.VIP, "", p.Backends...))
			awaitRole(t, w, ctrl.Master)
			awaitAddress(t, eth0(p.a), lab.OnLAN(99), true)
			open := p.Client.Dial(t, "tcp", echo(p.VIP.V4))

			p.a.Sh(t, "ip address del 192.0.2.2/24 dev eth0")
			awaitAddress(t, eth0(p.a), lab.OnLAN(99), true)
			lab.Eventually(t, func() error {
				c, err := p.Client.TryDial("tcp", echo(p.VIP.V4), 200*time.Millisecond)
				if err == nil {
					lab.Check(t, lab.Equal("source", c.Seen.Addr(), p.a.V4))
					lab.Check(t, c.Close())
				}
				return lab.Equal("new connections wait", lab.TimedOut(err), true)
			})

			p.a.Sh(t, "ip address add 192.0.2.2/24 dev eth0")
			p.a.RouteVia(t, p.Router.Addrs)
			open.Echo(t, 1000)
			lab.Check(t, lab.Equal("source", p.Client.Dial(t, "tcp", echo(p.VIP.V4)).Seen.Addr(), p.a.V4))

			w.Stop(t)
			awaitAddress(t, eth0(p.a), lab.OnLAN(99), false)
			awaitAddress(t, eth0(p.a), p.a.Addrs, true)
			p.Client.ExpectPing(t, p.a.V4)
		})
	}
}

func TestAGroupsAddressThatTheOperatorTakesOverStaysTheMachines(t *testing.T) {
	p := newPair(t, 0)
	w := p.start(p.a, gatewayGroup)
	awaitAddress(t, eth0(p.a), lab.OnLAN(99), true)

	lab.Eventually(t, func() error { // a renewal may be under way
		p.a.Sh(t, "ip address replace 192.0.2.99/24 dev eth0", "ip address replace 2001:db8:1::99/64 dev eth0")
		return lab.Contains(strings.Join(w.Status(t).Groups[0].Warnings, "\n"),
			"192.0.2.99 is on eth0 already", "2001:db8:1::99 is on eth0 already")
	})
	w.Stop(t)
	lab.Check(t, lab.Contains(p.a.Sh(t, "ip address show dev eth0 permanent"), "192.0.2.99/24", "2001:db8:1::99/64"))
}

func TestAGroupsSubnetIsReachedWhereTheMachineHasNoAddressInIt(t *testing.T) {
	p := newPair(t, 0)
	backend := lab.Serve(t, p.LAN.NewMachine(t, "inside", lab.Rear(11), 1))
	w := p.start(p.a, "vrrpInstances: [{id: 7, advertInterval: 200ms, virtualIPAddresses: [203.0.113.1/24]}]",
		"vips: [{address: 192.0.2.100, port: 7000, backends: [{address: 203.0.113.11}]}]")
	awaitRole(t, w, ctrl.Master)
	w.AwaitBackend(t, backend.Machine, ctrl.Healthy)
	p.Client.Dial(t, "tcp", echo(p.VIP.V4)).Echo(t, 1000)

	w.Stop(t)
	lab.Check(t, lab.Equal("routes left behind", p.a.Sh(t, "ip route show 203.0.113.0/24"), ""))
}

func TestAMasterKeepsItsRoleThroughNewSocketsAndGetsItBackOnANewInterface(t *testing.T) {
	p := newPair(t, 1)
	config := func(priority int) []string {
		return []string{
			p.sync(),
			group(priority, "snatAddresses: "+quoted(lab.OnLAN(98)), p.VIP),
			"vips:",
			entries(p.VIP, "", p.Backends...),
		}
	}
	a := p.start(p.a, config(150)...)
	awaitRole(t, a, ctrl.Master)
	b := p.start(p.b, config(100)...)
	awaitSync(t, b)
	open := p.Client.Dial(t, "tcp", echo(p.VIP.V6))

	for _, m := range []lab.Machine{p.a, p.Backends[0].Machine} {
		m.Sh(t, "ip link set eth0 mtu 3000")
		p.LAN.Sh(t, "ip link set dev "+m.Name+" mtu 3000")
	}
	p.Backends[0].Dial(t, "tcp", echo(p.VIP.V4)).Echo(t, 100_000) // which the old frames could not hold
	open.Echo(t, 1000)
	lab.Check(t, lab.Equal("takeovers", awaitRole(t, a, ctrl.Master).Takeovers+awaitRole(t, b, ctrl.Backup).Takeovers, 1))

	p.a.Sh(t, "ip link del eth0")
	awaitRole(t, b, ctrl.Master)
	open.Echo(t, 1000)
	p.LAN.AddHost(t, p.a.Host, p.a.Addrs, 1)
	p.a.RouteVia(t, p.Router.Addrs)
	awaitRole(t, a, ctrl.Master)
	awaitRole(t, b, ctrl.Backup)
	open.Echo(t, 1000)
}
