package lab

import (
	"net/netip"

	"github.com/google/gopacket/layers"
)

// BareACK builds a TCP segment that has no data, and acknowledges so much.
func (w Wire) BareACK(t T, from, to netip.AddrPort, ack uint32) []byte {
	t.Helper()
	tcp := &layers.TCP{SrcPort: layers.TCPPort(from.Port()), DstPort: layers.TCPPort(to.Port()), ACK: true, Ack: ack}
	ip, etherType := ipHeader(layers.IPProtocolTCP, from.Addr(), to.Addr())
	Check(t, tcp.SetNetworkLayerForChecksum(ip))
	frame, err := serialize(&layers.Ethernet{SrcMAC: w.From, DstMAC: w.To, EthernetType: etherType}, ip, tcp)
	Check(t, err)
	return frame
}
