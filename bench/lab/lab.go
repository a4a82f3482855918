package lab

import (
	"cmp"
	"fmt"
	"net/netip"
)

// Addrs is an address in each family.
type Addrs struct {
	V4, V6 netip.Addr
}

// OnLAN returns the n-th addresses of 192.0.2.0/24 and 2001:db8:1::/64.
func OnLAN(n int) Addrs { return addrs("192.0.2.", "2001:db8:1::", n) }

// Outside returns the n-th addresses of 198.51.100.0/24 and 2001:db8:2::/64, beyond the router.
func Outside(n int) Addrs { return addrs("198.51.100.", "2001:db8:2::", n) }

func addrs(v4, v6 string, n int) Addrs {
	return ParseAddrs(fmt.Sprint(v4, n), fmt.Sprint(v6, n))
}

// ParseAddrs is for addresses that are known to be right.
func ParseAddrs(v4, v6 string) Addrs { return Addrs{netip.MustParseAddr(v4), netip.MustParseAddr(v6)} }

// Like returns the address in the family of other.
func (a Addrs) Like(other netip.Addr) netip.Addr {
	if other.Is4() {
		return a.V4
	}
	return a.V6
}

// List returns the two, with a comma between them.
func (a Addrs) List() string { return fmt.Sprint(a.V4, ",", a.V6) }

// Both lists the two.
func (a Addrs) Both() []netip.Addr { return []netip.Addr{a.V4, a.V6} }

// A Machine is a host with addresses on its eth0.
type Machine struct {
	*Host
	Addrs
}

// Assign gives an interface its addresses, in a /24 and a /64.
func (p Port) Assign(t T, a Addrs) {
	t.Helper()
	p.Sh(t, fmt.Sprintf("ip addr add %s/24 dev %s", a.V4, p.Link), fmt.Sprintf("ip addr add %s/64 dev %s", a.V6, p.Link))
}

// RouteVia sets the default routes.
func (h *Host) RouteVia(t T, gateway Addrs) {
	t.Helper()
	h.Sh(t, fmt.Sprint("ip route replace default via ", gateway.V4), fmt.Sprint("ip -6 route replace default via ", gateway.V6))
}

// Forward makes h a router.
func (h *Host) Forward(t T) {
	t.Helper()
	h.Sysctl(t, "ipv4/ip_forward=1", "ipv6/conf/all/forwarding=1")
}

// A Switch is a bridge in a host of its own. Its ports are named after the machines on them.
type Switch struct {
	*Host
}

// NewSwitch returns a switch with no ports.
func NewSwitch(t T, name string) Switch {
	t.Helper()
	s := Switch{NewHost(t, name)}
	s.Sysctl(t, "ipv6/conf/default/disable_ipv6=1")
	s.Sh(t, "ip link add bridge0 up type bridge")
	return s
}

// Plug connects a port to the switch.
func (s Switch) Plug(t T, p Port, queues int) {
	t.Helper()
	Connect(t, p, Port{s.Host, p.Name}, queues)
	s.Sh(t, "ip link set dev "+p.Name+" master bridge0")
	Eventually(t, func() error {
		_, err := s.Try(t, "sh", "-c", "bridge link show dev "+p.Name+" | grep -q forwarding")
		return err
	})
}

// Wire makes a machine's port more like a cable: checksums reach it finished, and it takes what XDP sends.
func (s Switch) Wire(t T, machine string) {
	t.Helper()
	s.Run(t, "ethtool", "-K", machine, "tx", "off", "gro", "on")
}

// NewMachine returns a new host on the switch.
func (s Switch) NewMachine(t T, name string, a Addrs, queues int) Machine {
	t.Helper()
	return s.Admit(t, NewHost(t, name), a, queues)
}

// Admit puts a host on the switch.
func (s Switch) Admit(t T, h *Host, a Addrs, queues int) Machine {
	t.Helper()
	m := Machine{h, a}
	s.Plug(t, Port{m.Host, "eth0"}, queues)
	Port{m.Host, "eth0"}.Assign(t, a)
	return m
}

// A Lab is the usual network:
//
//	client --- router --- LAN --- balancer
//	                       |
//	                    backends
type Lab struct {
	LAN      Switch
	Router   Machine // OnLAN(1), and Outside(1) on eth1
	Balancer Machine // OnLAN(2)
	Client   Machine // Outside(2)
	Backends []*Backend
	VIP      Addrs // on the LAN, and nobody's
}

// Options shapes a Lab.
type Options struct {
	Backends int // from OnLAN(11) up
	Queues   int // of the balancer; one by default
	// Uplink, unless nil, gives the balancer its eth0, and connects that to the LAN's bridge0.
	Uplink func(balancer *Host, lan Switch)
}

// New builds a Lab, with its backends serving. It does not start Weir.
func New(t T, o Options) *Lab {
	t.Helper()
	l := &Lab{LAN: NewSwitch(t, "lan"), VIP: OnLAN(100)}
	l.Router = l.LAN.NewMachine(t, "router", OnLAN(1), 1)
	l.Router.Forward(t)
	l.Balancer = Machine{NewHost(t, "balancer"), OnLAN(2)}
	uplink := Port{l.Balancer.Host, "eth0"}
	if o.Uplink != nil {
		o.Uplink(l.Balancer.Host, l.LAN)
	} else {
		l.LAN.Plug(t, uplink, cmp.Or(o.Queues, 1))
	}
	uplink.Assign(t, l.Balancer.Addrs)
	l.Balancer.RouteVia(t, l.Router.Addrs)

	l.Client = Machine{NewHost(t, "client"), Outside(2)}
	inner, outer := Port{l.Router.Host, "eth1"}, Port{l.Client.Host, "eth0"}
	Connect(t, inner, outer, 1)
	inner.Assign(t, Outside(1))
	outer.Assign(t, l.Client.Addrs)
	l.Client.RouteVia(t, Outside(1))

	for i := range o.Backends {
		l.Backends = append(l.Backends, Serve(t, l.Join(t, fmt.Sprint("backend", i+1), OnLAN(11+i), 1)))
	}
	// A link may take a second to be seen as up, and IPv6 waits for that.
	for _, addr := range l.Balancer.Both() {
		Eventually(t, func() error { return l.Client.Ping(t, addr) })
	}
	return l
}

// Join adds a machine to the LAN, with its default routes through the router.
func (l *Lab) Join(t T, name string, a Addrs, queues int) Machine {
	t.Helper()
	m := l.LAN.NewMachine(t, name, a, queues)
	m.RouteVia(t, l.Router.Addrs)
	return m
}

// Ping sends one echo request, and waits a second for the reply.
func (h *Host) Ping(t T, addr netip.Addr) error {
	t.Helper()
	if output, err := h.Try(t, "ping", "-n", "-c1", "-W1", addr.String()); err != nil {
		return fmt.Errorf("%s: ping: %w\n%s", h.Name, err, output)
	}
	return nil
}
