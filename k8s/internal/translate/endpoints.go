package translate

import (
	"cmp"
	"math"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"

	"github.com/weir-lb/weir/ctrl/model"
)

// An endpoint is one pod's port.
type endpoint struct {
	addr      netip.AddrPort
	node      string
	readiness model.Readiness
	reason    string
}

// byReadiness puts the readier first.
func byReadiness(a, b model.Readiness) int {
	order := []model.Readiness{model.Ready, model.Draining, model.Leaving, model.Unready}
	return slices.Index(order, a) - slices.Index(order, b)
}

// endpoints merges the Service's slices in the family of vip.
// An endpoint that is moving between two slices is listed once, as the readier has it.
func (t *translation) endpoints(vip netip.Addr, port corev1.ServicePort) (list []endpoint) {
	family := discoveryv1.AddressTypeIPv6
	if vip.Is4() {
		family = discoveryv1.AddressTypeIPv4
	}
	for _, slice := range t.Slices {
		if slice.AddressType == discoveryv1.AddressTypeFQDN {
			t.problem("EndpointSlices of type FQDN are not used; list addresses")
		}
		number := targetPort(slice, port)
		if number == 0 || slice.AddressType != family {
			continue
		}
		for _, e := range slice.Endpoints {
			if len(e.Addresses) == 0 {
				continue
			}
			// Only the first address has a meaning. If it is invalid, the zero address is refused later.
			addr, _ := netip.ParseAddr(e.Addresses[0])
			one := endpoint{addr: netip.AddrPortFrom(addr, number), node: ptr.Deref(e.NodeName, "")}
			one.readiness, one.reason = readiness(e.Conditions)
			list = append(list, one)
		}
	}
	slices.SortFunc(list, func(a, b endpoint) int {
		return cmp.Or(a.addr.Compare(b.addr), byReadiness(a.readiness, b.readiness), cmp.Compare(a.node, b.node))
	})
	return slices.CompactFunc(list, func(a, b endpoint) bool { return a.addr == b.addr })
}

// targetPort returns the number that a slice's endpoints have for a port of the Service, or zero.
func targetPort(slice *discoveryv1.EndpointSlice, port corev1.ServicePort) uint16 {
	for _, p := range slice.Ports {
		same := ptr.Deref(p.Name, "") == port.Name && ptr.Deref(p.Protocol, corev1.ProtocolTCP) == port.Protocol
		if number := ptr.Deref(p.Port, 0); same && number > 0 && number <= math.MaxUint16 {
			return uint16(number)
		}
	}
	return 0
}

func readiness(c discoveryv1.EndpointConditions) (model.Readiness, string) {
	terminating := ptr.Deref(c.Terminating, false)
	switch {
	case ptr.Deref(c.Ready, !terminating): // with publishNotReadyAddresses, even while it terminates
		return model.Ready, ""
	case terminating && ptr.Deref(c.Serving, true):
		return model.Draining, "the endpoint is terminating"
	case terminating:
		return model.Leaving, "the endpoint is terminating, and no longer serves"
	}
	return model.Unready, "the endpoint is not ready"
}
