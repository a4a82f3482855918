package lab

import (
	"fmt"
	"net/netip"
)

// Subnet returns the /24 or the /64 of an address.
func Subnet(addr netip.Addr) netip.Prefix {
	if addr.Is4() {
		return netip.PrefixFrom(addr, 24).Masked()
	}
	return netip.PrefixFrom(addr, 64).Masked()
}

// AddInside puts the Rear network behind machines, which have it on their eth1 with the numbers that they have on the LAN.
// It returns so many hosts there, from Rear(11) up, that serve and route through gateway. Nobody else has a route to them.
func AddInside(t T, gateway Addrs, hosts int, machines ...Machine) (inside []*Backend) {
	t.Helper()
	rear := NewSwitch(t, "inside")
	for _, m := range machines {
		port := Port{m.Host, "eth1"}
		rear.Plug(t, port, 1)
		port.Assign(t, Rear(int(m.V4.As4()[3])))
	}
	for i := range hosts {
		inside = append(inside, Serve(t, rear.NewMachine(t, fmt.Sprint("inside", i+1), Rear(11+i), 1)))
		inside[i].RouteVia(t, gateway)
	}
	return inside
}
