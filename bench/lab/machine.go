package lab

import (
	"fmt"
	"net/netip"
	"strings"
	"time"
)

// A Machine is a host with addresses on its eth0.
type Machine struct {
	*Host
	Addrs
}

// Assign gives an interface its addresses, in a /24 and a /64.
func (p Port) Assign(t T, a Addrs) {
	t.Helper()
	p.Sh(t,
		fmt.Sprintf("ip addr add %s/24 dev %s", a.V4, p.Link),
		fmt.Sprintf("ip addr add %s/64 dev %s", a.V6, p.Link))
}

// RouteVia sets the default routes.
func (h *Host) RouteVia(t T, gateway Addrs) {
	t.Helper()
	h.Sh(t,
		fmt.Sprint("ip route replace default via ", gateway.V4),
		fmt.Sprint("ip -6 route replace default via ", gateway.V6))
}

// Forward makes h a router.
func (h *Host) Forward(t T) {
	t.Helper()
	h.Sysctl(t, "ipv4/ip_forward=1", "ipv6/conf/all/forwarding=1")
}

// Has reports whether the kernel has an address on an interface.
func (p Port) Has(t T, addr netip.Addr) bool {
	t.Helper()
	return strings.Contains(p.Run(t, "ip", "-brief", "address", "show", "dev", p.Link), " "+addr.String()+"/")
}

// NeighbourMAC returns what h has for addr in its cache, if anything.
func (h *Host) NeighbourMAC(t T, addr netip.Addr) string {
	t.Helper()
	_, rest, _ := strings.Cut(h.Run(t, "ip", "neigh", "show", addr.String()), "lladdr ")
	mac, _, _ := strings.Cut(rest, " ")
	return mac
}

// Ping sends one echo request, and waits a second for the reply. It suits polling, and showing that nothing answers.
func (h *Host) Ping(t T, addr netip.Addr) error {
	t.Helper()
	return h.ping(t, addr, time.Second)
}

// ExpectPing sends one echo request, which must be answered.
func (h *Host) ExpectPing(t T, addr netip.Addr) {
	t.Helper()
	Check(t, h.ping(t, addr, Patience))
}

func (h *Host) ping(t T, addr netip.Addr, timeout time.Duration) error {
	t.Helper()
	output, err := h.Try(t, "ping", "-n", "-c1", fmt.Sprint("-W", timeout.Seconds()), addr.String())
	if err != nil {
		return fmt.Errorf("%s: ping: %w\n%s", h.Name, err, output)
	}
	return nil
}

// Filter adds nftables rules at a hook, such as input or output, until the function that it returns is called.
func (h *Host) Filter(t T, hook string, rules ...string) (remove func()) {
	t.Helper()
	table := "inet lab_" + hook
	h.Run(t, "nft", fmt.Sprintf("table %s { chain rules { type filter hook %s priority 0; %s; }; }",
		table, hook, strings.Join(rules, "; ")))
	return func() { h.Run(t, "nft", "delete table "+table) }
}
