package nexthop

import (
	"fmt"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"
)

// A Path is the way that the kernel would send a packet. The zero Path is not known yet.
type Path struct {
	// NoRoute says why there is no route through a watched link. The rest is then zero.
	NoRoute string
	Ifindex int
	Gateway netip.Addr // invalid if the address is on the link
	Source  netip.Addr // the host's own address on this path, if it has a routable one

	MAC    [6]byte // of the next hop; zero until it has answered
	Silent bool    // the next hop was asked, and did not answer
}

// A way is the state of one watched address.
type way struct {
	path    Path
	next    neighbourKey
	doubted bool
}

// resolve asks the kernel for its route to addr, so that packets and probes take one path.
func (w *Watcher) resolve(addr netip.Addr) {
	path, next := w.lookup(addr), neighbourKey{}
	if path.NoRoute == "" {
		next = neighbourKey{path.Ifindex, addr}
		if path.Gateway.IsValid() {
			next.addr = path.Gateway
		}
		w.need(next).users[addr] = struct{}{}
	}
	way := w.ways[addr]
	if old := w.neighbours[way.next]; old != nil && way.next != next {
		delete(old.users, addr)
	}
	way.next = next
	w.setPath(addr, path)
}

func (w *Watcher) lookup(addr netip.Addr) Path {
	routes, err := w.kernel.RouteGet(addr.AsSlice())
	if err != nil || len(routes) == 0 {
		if !slices.ContainsFunc(w.host.Links, func(l Link) bool { return l.Up }) {
			return Path{NoRoute: "no interface has a link; see 'ip link'"}
		}
		return Path{NoRoute: "no route to it; add one with 'ip route'"}
	}
	r := routes[0]
	if r.Type == unix.RTN_LOCAL {
		return Path{NoRoute: "it is an address of this machine, and Weir forwards only to others"}
	}
	if r.Type != unix.RTN_UNICAST {
		return Path{NoRoute: "it is a broadcast or anycast address of a link"}
	}
	if !slices.Contains(w.ifindexes, r.LinkIndex) {
		name := fmt.Sprint("interface ", r.LinkIndex)
		if link, err := w.kernel.LinkByIndex(r.LinkIndex); err == nil {
			name = link.Attrs().Name
		}
		return Path{NoRoute: fmt.Sprintf("its route leads through %s, which is not among Weir's interfaces", name)}
	}
	path := Path{Ifindex: r.LinkIndex, Gateway: gatewayOf(r.Gw, r.Via)}
	if source := addrOf(r.Src); source.IsGlobalUnicast() {
		path.Source = source
	}
	return path
}

// setPath completes path from the next hop's entry, and reports it if it differs.
func (w *Watcher) setPath(addr netip.Addr, path Path) {
	way := w.ways[addr]
	if n := w.neighbours[way.next]; n != nil {
		path.MAC, path.Silent = n.mac, n.silent
	}
	if path == way.path {
		return
	}
	way.path = path
	if w.report.Paths == nil {
		w.report.Paths = make(map[netip.Addr]Path)
	}
	w.report.Paths[addr] = path
}

func (w *Watcher) forget(addr netip.Addr) {
	if way := w.ways[addr]; way != nil {
		if n := w.neighbours[way.next]; n != nil {
			delete(n.users, addr)
		}
		delete(w.ways, addr)
	}
}
