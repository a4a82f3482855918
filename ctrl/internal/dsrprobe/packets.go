package dsrprobe

import (
	"cmp"
	"context"
	"encoding/binary"
	"net/netip"

	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"

	"github.com/weir-lb/weir/fastpath"
)

type network interface {
	gopacket.NetworkLayer
	gopacket.SerializableLayer
}

type transport interface {
	gopacket.SerializableLayer
	SetNetworkLayerForChecksum(gopacket.NetworkLayer) error
}

func ipHeader(from, to netip.Addr, protocol layers.IPProtocol, hops uint8) network {
	if to.Is4() {
		return &layers.IPv4{
			Version: 4, Id: fastpath.ProbeMark, Flags: layers.IPv4DontFragment, TTL: hops, Protocol: protocol,
			SrcIP: from.AsSlice(), DstIP: to.AsSlice(),
		}
	}
	return &layers.IPv6{
		Version: 6, FlowLabel: fastpath.ProbeMark, HopLimit: hops, NextHeader: protocol,
		SrcIP: from.AsSlice(), DstIP: to.AsSlice(),
	}
}

// tunnelHeaders returns what comes before the inner IP header.
func (f *flow) tunnelHeaders() []gopacket.SerializableLayer {
	const outerHops = 64
	outer := func(protocol layers.IPProtocol) network {
		return ipHeader(f.TunnelFrom, f.TunnelTo, protocol, outerHops)
	}
	switch {
	case !f.TunnelTo.IsValid():
		return nil
	case f.GRE:
		return []gopacket.SerializableLayer{outer(layers.IPProtocolGRE), &layers.GRE{Protocol: etherTypeOf(f.to.Addr())}}
	case f.to.Addr().Is4():
		return []gopacket.SerializableLayer{outer(layers.IPProtocolIPv4)}
	}
	return []gopacket.SerializableLayer{outer(layers.IPProtocolIPv6)}
}

// send sends one packet. Like the link itself, it may lose the packet without a word.
func (f *flow) send(ctx context.Context, t transport, payload []byte) {
	inner := ipHeader(f.Source, f.to.Addr(), f.protocol, fastpath.ProbeHops)
	if err := t.SetNetworkLayerForChecksum(inner); err != nil {
		return
	}
	stack := append(f.tunnelHeaders(), inner, t, gopacket.Payload(payload))
	buffer := gopacket.NewSerializeBuffer()
	options := gopacket.SerializeOptions{FixLengths: true, ComputeChecksums: true}
	if err := gopacket.SerializeLayers(buffer, options, stack...); err != nil {
		return
	}
	outermost := cmp.Or(f.TunnelTo, f.to.Addr())
	f.socket.send(ctx, buffer.Bytes(), etherTypeOf(outermost), f.Path)
}

// decode returns the content of an IP packet, and the remote end and the local port of its flow.
// The port is zero if the packet is malformed.
func decode(packet []byte) (in incoming, from destination, port uint16) {
	const udpLen, icmpLen = 8, 8
	remote, _, protocol, rest := decodeIP(packet)
	in.refused = protocol == layers.IPProtocolICMPv4 || protocol == layers.IPProtocolICMPv6
	if in.refused { // the error quotes a packet of ours
		_, remote, protocol, rest = decodeIP(rest[min(icmpLen, len(rest)):])
	}
	if len(rest) < udpLen {
		return incoming{}, destination{}, 0
	}
	remotePort, port := binary.BigEndian.Uint16(rest), binary.BigEndian.Uint16(rest[2:])
	switch {
	case in.refused:
		remotePort, port = port, remotePort
	case protocol == layers.IPProtocolTCP:
		if err := in.tcp.DecodeFromBytes(rest, gopacket.NilDecodeFeedback); err != nil {
			return incoming{}, destination{}, 0
		}
		in.payload = in.tcp.Payload
	default:
		in.payload = rest[udpLen:]
	}
	return in, destination{netip.AddrPortFrom(remote, remotePort), protocol}, port
}

func decodeIP(b []byte) (src, dst netip.Addr, protocol layers.IPProtocol, payload []byte) {
	// This way of decoding also survives a packet that makes the decoder panic.
	first := layers.LayerTypeIPv4
	if len(b) > 0 && b[0]>>4 == 6 {
		first = layers.LayerTypeIPv6
	}
	switch ip := gopacket.NewPacket(b, first, gopacket.DecodeOptions{Lazy: true, NoCopy: true}).NetworkLayer().(type) {
	case *layers.IPv4:
		src, _ = netip.AddrFromSlice(ip.SrcIP)
		dst, _ = netip.AddrFromSlice(ip.DstIP)
		return src, dst, ip.Protocol, ip.Payload
	case *layers.IPv6:
		src, _ = netip.AddrFromSlice(ip.SrcIP)
		dst, _ = netip.AddrFromSlice(ip.DstIP)
		return src, dst, ip.NextHeader, ip.Payload
	}
	return src, dst, 0, nil
}

// An incoming is a segment, a datagram's payload, or an ICMP error.
type incoming struct {
	tcp     layers.TCP
	payload []byte
	refused bool
}

func etherTypeOf(addr netip.Addr) layers.EthernetType {
	if addr.Is4() {
		return layers.EthernetTypeIPv4
	}
	return layers.EthernetTypeIPv6
}
