package record

import (
	"net/netip"

	"github.com/weir-lb/weir/fastpath/internal/packet"
)

// A Filter picks flows by their ends, before or after translation.
// All that it names must match, so the zero Filter picks all.
type Filter struct {
	VIP      netip.AddrPort // with port zero for all
	Host     netip.Addr
	Port     uint16
	Protocol uint8
}

// Matches takes what is known of one flow's tuples.
func Matches(f *Filter, tuples []packet.Tuple) bool {
	return (f.Protocol == 0 || hasProtocol(tuples, f.Protocol)) &&
		hasEnd(tuples, f.VIP.Addr(), f.VIP.Port()) &&
		hasEnd(tuples, f.Host, 0) &&
		hasEnd(tuples, netip.Addr{}, f.Port)
}

func hasProtocol(tuples []packet.Tuple, protocol uint8) bool {
	for i := range tuples {
		if t := &tuples[i]; t.Protocol() == protocol || protocol == packet.ICMP && t.IsICMP() {
			return true
		}
	}
	return false
}

// hasEnd reports whether one end of some tuple has both an address and a port. A zero one of those matches all.
func hasEnd(tuples []packet.Tuple, addr netip.Addr, port uint16) bool {
	if !addr.IsValid() && port == 0 {
		return true
	}
	for i := range tuples {
		t := &tuples[i]
		for _, end := range [...]packet.Endpoint{t.Src(), t.Dst()} {
			addrMatches := !addr.IsValid() || end.IP() == addr
			portMatches := port == 0 || t.HasPorts() && end.Port() == port
			if addrMatches && portMatches {
				return true
			}
		}
	}
	return false
}
