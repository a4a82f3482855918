package lab

import (
	"net"
	"net/netip"

	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"
)

// A Wire is the two ends of an Ethernet link.
type Wire struct {
	From, To net.HardwareAddr
}

type networkLayer interface {
	gopacket.SerializableLayer
	gopacket.NetworkLayer
}

type transportLayer interface {
	gopacket.SerializableLayer
	SetNetworkLayerForChecksum(gopacket.NetworkLayer) error
}

// Frame builds a packet whose kind is syn, ack or udp.
func (w Wire) Frame(t T, from, to netip.AddrPort, kind, payload string) []byte {
	t.Helper()
	transport, protocol := transportHeader(kind, from.Port(), to.Port())
	ip, etherType := ipHeader(protocol, from.Addr(), to.Addr())
	Check(t, transport.SetNetworkLayerForChecksum(ip))
	ethernet := &layers.Ethernet{SrcMAC: w.From, DstMAC: w.To, EthernetType: etherType}
	frame, err := serialize(ethernet, ip, transport, gopacket.Payload(payload))
	Check(t, err)
	return frame
}

func transportHeader(kind string, from, to uint16) (transportLayer, layers.IPProtocol) {
	if kind == "udp" {
		return &layers.UDP{SrcPort: layers.UDPPort(from), DstPort: layers.UDPPort(to)}, layers.IPProtocolUDP
	}
	tcp := &layers.TCP{SrcPort: layers.TCPPort(from), DstPort: layers.TCPPort(to), SYN: kind == "syn", ACK: kind == "ack"}
	return tcp, layers.IPProtocolTCP
}

func ipHeader(protocol layers.IPProtocol, from, to netip.Addr) (networkLayer, layers.EthernetType) {
	if to.Is6() {
		ip := &layers.IPv6{Version: 6, HopLimit: 64, NextHeader: protocol, SrcIP: from.AsSlice(), DstIP: to.AsSlice()}
		return ip, layers.EthernetTypeIPv6
	}
	ip := &layers.IPv4{Version: 4, TTL: 64, Protocol: protocol, SrcIP: from.Unmap().AsSlice(), DstIP: to.AsSlice()}
	return ip, layers.EthernetTypeIPv4
}

func serialize(all ...gopacket.SerializableLayer) ([]byte, error) {
	buffer := gopacket.NewSerializeBuffer()
	err := gopacket.SerializeLayers(buffer, gopacket.SerializeOptions{FixLengths: true, ComputeChecksums: true}, all...)
	return buffer.Bytes(), err
}

// Fragments cuts an Ethernet frame that has a plain IP header into fragments of size bytes, a multiple of eight.
func Fragments(frame []byte, size int) (fragments [][]byte) {
	ethernet := frame[:14:14]
	network := gopacket.NewPacket(frame, layers.LayerTypeEthernet, gopacket.Default).NetworkLayer()
	payload := network.LayerPayload()
	for offset := 0; offset < len(payload); offset += size {
		end := min(offset+size, len(payload))
		more := 0
		if end < len(payload) {
			more = 1
		}
		data := payload[offset:end]
		var header gopacket.SerializableLayer
		switch ip := network.(type) {
		case *layers.IPv4:
			ip.Flags = layers.IPv4Flag(more)
			ip.FragOffset = uint16(offset / 8)
			header = ip
		case *layers.IPv6:
			data = append([]byte{byte(ip.NextHeader), 0, byte(offset >> 8), byte(offset | more), 0, 0, 0, 1}, data...)
			outer := *ip
			outer.NextHeader = layers.IPProtocolIPv6Fragment
			header = &outer
		}
		packet, _ := serialize(header, gopacket.Payload(data)) // a header that was decoded can be encoded
		fragments = append(fragments, append(ethernet, packet...))
	}
	return fragments
}
