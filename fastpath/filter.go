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

// matches takes what is known of one flow's tuples.
func (f *Filter) matches(tuples ...packet.Tuple) bool {
	vip, host, port, protocol := !f.VIP.IsValid(), !f.Host.IsValid(), f.Port == 0, f.Protocol == 0
	for i := range tuples {
		t := &tuples[i]
		protocol = protocol || f.Protocol == t.Protocol() || f.Protocol == packet.ICMP && t.IsICMP()
		for _, end := range [...]netip.AddrPort{t.Src().AddrPort(), t.Dst().AddrPort()} {
			vip = vip || end.Addr() == f.VIP.Addr() && (f.VIP.Port() == 0 || t.HasPorts() && end.Port() == f.VIP.Port())
			host = host || end.Addr() == f.Host
			port = port || t.HasPorts() && end.Port() == f.Port
		}
	}
	return vip && host && port && protocol
}
