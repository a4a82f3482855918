package fastpath

import (
	"net/netip"

	"github.com/weir-lb/weir/fastpath/internal/packet"
)

// A Filter picks flows by their ends, before or after translation. All that it names must match, so the zero Filter picks all.
type Filter struct {
	VIP      netip.AddrPort // with port zero for all
	Host     netip.Addr
	Port     uint16
	Protocol uint8
}

// matches takes what is known of one flow's tuples, the first as it arrives.
func (f *Filter) matches(tuples ...packet.Tuple) bool {
	vip, host, port := !f.VIP.IsValid(), !f.Host.IsValid(), f.Port == 0
	for i := range tuples {
		t := &tuples[i]
		for _, end := range [...]netip.AddrPort{t.Src().AddrPort(), t.Dst().AddrPort()} {
			vip = vip || end.Addr() == f.VIP.Addr() && (f.VIP.Port() == 0 || t.HasPorts() && end.Port() == f.VIP.Port())
			host = host || end.Addr() == f.Host
			port = port || t.HasPorts() && end.Port() == f.Port
		}
	}
	first := &tuples[0]
	return vip && host && port && (f.Protocol == 0 || f.Protocol == first.Protocol() || f.Protocol == packet.ICMP && first.IsICMP())
}
