package ctrl

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/weir-lb/weir/ctrl/internal/health"
	"github.com/weir-lb/weir/ctrl/internal/nexthop"
	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/fastpath"
)

// BackendState is what the controller makes of a backend.
type BackendState string

// The states of a backend.
const (
	Healthy        BackendState = "healthy"     // takes new flows
	Pending        BackendState = "pending"     // not probed or resolved yet; takes new flows only while no other can
	Draining       BackendState = "draining"    // is going away; keeps its flows, and takes new ones only while none is healthy
	BackendDrained BackendState = "drained"     // by the operator; keeps its flows, and takes no new ones
	Unready        BackendState = "unready"     // says its source; keeps its TCP flows
	Unhealthy      BackendState = "unhealthy"   // fails its probe; keeps its TCP flows, and takes new ones only if its VIP fails open
	Unreachable    BackendState = "unreachable" // packets cannot be sent to it
)

// An observation is what is known of one backend.
type observation struct {
	path     nexthop.Path
	verdict  health.Verdict
	taken    bool // its address is one whose traffic this appliance takes
	peer     bool // it is another appliance
	drained  bool
	sources  []netip.Addr // of its VIP's group, in place of the node's
	bound    bool         // the one source is the kernel's, or is about to be
	doubtful bool         // bad news of it may only be that of this machine's own fault
	ports    portSupply   // on the machine's addresses, for its VIP's protocol
}

// A judgement is a backend's state, and the reason unless it is Healthy.
type judgement struct {
	state  BackendState
	reason string
	// fallback marks an Unhealthy backend with nothing against it but an implicit probe.
	fallback bool
	// portClosed marks a fallback whose machine refuses the probe, and so is within reach.
	portClosed bool
}

// decide turns a VIP, and an observation of each backend, into what the fast path should do.
func decide(vip model.VIP, node model.Node, host nexthop.Host, seen []observation) (fastpath.Service, []judgement) {
	s := fastpath.Service{
		Key: fastKey(vip.Key), Mode: fastModes[vip.Mode], MaglevSize: vip.MaglevSize, Affinity: vip.Affinity, SourceRanges: vip.SourceRanges,
		LeastConnections: vip.Algorithm == model.LeastConnections, MaxConnections: vip.MaxConnections, RefusedShare: vip.RefusedShare,
		IdleTimeout: vip.Timeouts.Idle, HalfClosedTimeout: vip.Timeouts.HalfClosed,
	}
	s.Limit = fastpath.Limit{PerSecond: node.RateLimit.PerSecond, Burst: node.RateLimit.Burst}
	if own := vip.RateLimit; own != nil {
		s.Limit = fastpath.Limit{Scope: cmp.Or(vip.Group, vip.String()), PerSecond: own.PerSecond, Burst: own.Burst}
	}

	if vip.IsElastic() {
		s.Mode = fastpath.NAT
		if slices.Contains(host.Addrs, vip.Addr.Addr()) { // which cannot be taken from the kernel
			return s, slices.Repeat([]judgement{{state: Unreachable, reason: "its elastic address is this machine's own"}}, len(vip.Backends))
		}
		s.Egress = fastpath.Egress{Sources: vip.Egress.Sources, Destinations: vip.Egress.Destinations}
	}
	var judged []judgement
	for i, spec := range vip.Backends {
		b := fastpath.Backend{Addr: spec.Addr, Weight: spec.Weight}
		j := reach(&b, vip.Mode, spec.MAC, seen[i].path)
		if vip.Mode.Tunnels() { // a peer's flows need it even while the next hop is unknown
			b.TunnelSource = tunnelSource(spec.Addr.Addr(), node, seen[i].path)
		}
		switch {
		case j.state != Healthy, vip.IsElastic():
		case vip.Mode == model.FullNAT:
			j = chooseSources(&b, node, host, seen[i])
		case vip.Mode == model.NAT:
			chooseSources(&b, node, host, seen[i]) // only its neighbours need one
		case vip.Mode.Tunnels() && !b.TunnelSource.IsValid():
			j = judgement{state: Unreachable, reason: "this machine has no address to begin its tunnel at; add one, or set tunnel.sources"}
		}
		switch verdict := seen[i].verdict; {
		case seen[i].taken:
			j, b.Hop = judgement{state: Unreachable, reason: "it is the address of a VIP or for source NAT, so its packets would come back here"}, fastpath.Hop{}
		case seen[i].peer && vip.Mode == model.DSR:
			j = judgement{state: Unreachable, reason: "it is another appliance, which takes the VIP's packets for itself; use dsr-ipip or fullnat"}
		case !spec.Readiness.Serves():
			j = judgement{state: Unready, reason: spec.Reason}
		case spec.Readiness == model.Draining && j.state == Healthy:
			j, b.Draining = judgement{state: Draining, reason: spec.Reason}, true
		case j.state == Unreachable || spec.Readiness == model.Draining || vip.HealthCheck.Type == model.ProbeNone:
		case !verdict.Known:
			j = judgement{state: Pending, reason: "waiting for its first probe"}
		case !verdict.Healthy:
			fallback := vip.HealthCheck.Implicit && j.state == Healthy
			j = judgement{state: Unhealthy, reason: verdict.Reason, fallback: fallback, portClosed: fallback && verdict.Refused}
		}
		if seen[i].drained {
			b.Draining = j.state == Healthy || j.state == Draining || j.state == Pending || j.fallback
			j = judgement{state: BackendDrained, reason: "by 'weir drain'"}
		}
		// One that is pending may have flows from the last process, or from a peer.
		b.Draining = b.Draining || j.state == Pending || seen[i].doubtful && (j.state == Unhealthy || j.state == Unreachable)
		s.Backends, judged = append(s.Backends, b), append(judged, j)
	}
	markUsable(s.Backends, judged)
	s.Waiting = awaitWays(s.Backends, judged, seen)
	return s, judged
}

// markUsable gives new flows to the healthy backends, or else to the draining ones. Without either the VIP
// fails open: to those that are pending, and to those that fail only an implicit probe.
func markUsable(backends []fastpath.Backend, judged []judgement) {
	best := Pending
	for _, j := range judged {
		if j.state == Healthy || j.state == Draining && best == Pending {
			best = j.state
		}
	}
	for i := range judged {
		j := &judged[i]
		failsOpen := j.fallback && best == Pending
		if failsOpen {
			j.reason += "; it is used all the same, since no backend passes and nobody asked for this probe"
		}
		backends[i].Usable = j.state == best || failsOpen
	}
}

// awaitWays reports whether a VIP has nowhere to forward only for a moment, as while a network manager
// renews an address. Its backends then keep their flows, which have no other to go to.
func awaitWays(backends []fastpath.Backend, judged []judgement, seen []observation) (waiting bool) {
	if slices.ContainsFunc(backends, func(b fastpath.Backend) bool { return b.Usable && b.Hop != fastpath.Hop{} }) {
		return false
	}
	for i := range backends {
		interrupted := seen[i].path.Interrupted && judged[i].state != Unready
		if interrupted {
			backends[i].Draining = true
		}
		waiting = waiting || interrupted || judged[i].state == Pending
	}
	return waiting
}

// reach sets b's next hop, if it has one.
func reach(b *fastpath.Backend, mode model.Mode, fixedMAC [6]byte, path nexthop.Path) judgement {
	fixed, mac := fixedMAC != [6]byte{}, cmp.Or(fixedMAC, path.MAC)
	switch {
	case path.NoRoute != "":
		return judgement{state: Unreachable, reason: path.NoRoute}
	case mode == model.DSR && path.Gateway.IsValid() && !fixed:
		return judgement{state: Unreachable, reason: fmt.Sprintf("dsr needs it on the link, and its route goes through %s; use dsr-ipip or fullnat", path.Gateway)}
	case path.Silent && !fixed:
		return judgement{state: Unreachable, reason: fmt.Sprintf("its next hop, %s, does not answer ARP or NDP", cmp.Or(path.Gateway, b.Addr.Addr()))}
	case path.Ifindex == 0 || mac == [6]byte{}:
		return judgement{state: Pending, reason: "waiting for its next hop to answer"}
	}
	b.Hop, b.OnLink = fastpath.Hop{Ifindex: path.Ifindex, MAC: mac}, !path.Gateway.IsValid()
	return judgement{state: Healthy}
}

// chooseSources sets the addresses from which b's flows come.
func chooseSources(b *fastpath.Backend, node model.Node, host nexthop.Host, seen observation) judgement {
	addrs := onSameLink(listedSources(b.Addr.Addr(), node, seen), host, seen.path)
	if len(addrs) == 0 && !seen.path.Source.IsValid() {
		return judgement{state: Unreachable, reason: "this machine has no address to reach it from; add one, or set snat.addresses"}
	}
	if len(addrs) == 0 {
		addrs = append(addrs, seen.path.Source)
	}
	for _, addr := range addrs {
		shared := seen.bound || isShared(addr, host, seen.path)
		if !shared || seen.ports == portsReady {
			b.Sources = append(b.Sources, fastpath.Source{Addr: addr, Shared: shared})
		}
	}
	switch {
	case len(b.Sources) > 0:
		return judgement{state: Healthy}
	case seen.ports == portsLacking:
		return judgement{state: Unreachable, reason: "no source port is free or can be reserved; " +
			"see net.ipv4.ip_local_port_range and ip_local_reserved_ports, or set snat.addresses"}
	case seen.ports == portsAwaited: // without a source, its clients would be refused
		b.Sources = []fastpath.Source{{Addr: addrs[0], Shared: true}}
	}
	return judgement{state: Pending, reason: "waiting for source ports to be reserved"}
}

// listedSources returns the source addresses that a backend's group or the node has for it. Without any, it gets its path's.
func listedSources(backend netip.Addr, node model.Node, seen observation) []netip.Addr {
	if len(seen.sources) > 0 {
		return seen.sources
	}
	return slices.DeleteFunc(slices.Clone(node.SNAT), func(a netip.Addr) bool { return a.Is4() != backend.Is4() })
}

// onSameLink leaves out the sources in other links' subnets, to which a backend may have no route, if it can do without them.
func onSameLink(sources []netip.Addr, host nexthop.Host, path nexthop.Path) []netip.Addr {
	i := slices.IndexFunc(host.Links, func(l nexthop.Link) bool { return l.Ifindex == path.Ifindex })
	if i < 0 || !slices.ContainsFunc(sources, host.Links[i].Has) {
		return sources
	}
	return slices.DeleteFunc(slices.Clone(sources), func(addr netip.Addr) bool {
		return !host.Links[i].Has(addr) && slices.ContainsFunc(host.Links, func(l nexthop.Link) bool { return l.Has(addr) })
	})
}

// isShared reports whether a source address is the machine's. The path's is, even if the list has yet to catch up.
func isShared(source netip.Addr, host nexthop.Host, path nexthop.Path) bool {
	_, listed := slices.BinarySearchFunc(host.Addrs, source, netip.Addr.Compare)
	return listed || source == path.Source
}

// tunnelSource returns the addresses from which a backend's tunnel comes, if there are any.
func tunnelSource(backend netip.Addr, node model.Node, path nexthop.Path) netip.Prefix {
	if i := slices.IndexFunc(node.Tunnel.Sources, func(p netip.Prefix) bool { return p.Addr().Is4() == backend.Is4() }); i >= 0 {
		return node.Tunnel.Sources[i]
	}
	return netip.PrefixFrom(path.Source, path.Source.BitLen())
}

var fastModes = map[model.Mode]fastpath.Mode{
	model.FullNAT: fastpath.FullNAT, model.NAT: fastpath.NAT, model.DSR: fastpath.DSR, model.DSRIPIP: fastpath.IPIP, model.DSRGRE: fastpath.GRE,
}

var fastProtocols = map[model.Protocol]uint8{model.TCP: unix.IPPROTO_TCP, model.UDP: unix.IPPROTO_UDP, model.All: 0}

func fastKey(k model.Key) fastpath.Key {
	return fastpath.Key{Addr: k.Addr, Protocol: fastProtocols[k.Protocol], LastPort: k.LastPort}
}

func modelKey(k fastpath.Key) (key model.Key) {
	for protocol, number := range fastProtocols {
		if number == k.Protocol {
			key = model.Key{Addr: k.Addr, Protocol: protocol, LastPort: k.LastPort}
		}
	}
	return key
}
