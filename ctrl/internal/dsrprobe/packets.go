package dsrprobe

import (
	"context"
	"encoding/binary"
	"math/bits"
	"net/netip"

	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"
	"golang.org/x/sys/unix"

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

func header(from, to netip.Addr, protocol layers.IPProtocol, hops uint8) network {
	if to.Is4() {
		return &layers.IPv4{Version: 4, Id: fastpath.ProbeMark, Flags: layers.IPv4DontFragment, TTL: hops, Protocol: protocol, SrcIP: from.AsSlice(), DstIP: to.AsSlice()}
	}
	return &layers.IPv6{Version: 6, FlowLabel: fastpath.ProbeMark, HopLimit: hops, NextHeader: protocol, SrcIP: from.AsSlice(), DstIP: to.AsSlice()}
}

// send promises nothing, like the link itself.
func (f *flow) send(ctx context.Context, t transport, payload []byte) {
	const outerHops = 64
	inner, etherType := header(f.Source, f.to.Addr(), f.protocol, fastpath.ProbeHops), etherTypeOf(f.to.Addr())
	var stack []gopacket.SerializableLayer
	switch {
	case !f.TunnelTo.IsValid():
	case f.GRE:
		stack = append(stack, header(f.TunnelFrom, f.TunnelTo, layers.IPProtocolGRE, outerHops), &layers.GRE{Protocol: etherType})
	case f.to.Addr().Is4():
		stack = append(stack, header(f.TunnelFrom, f.TunnelTo, layers.IPProtocolIPv4, outerHops))
	default:
		stack = append(stack, header(f.TunnelFrom, f.TunnelTo, layers.IPProtocolIPv6, outerHops))
	}
	if f.TunnelTo.IsValid() {
		etherType = etherTypeOf(f.TunnelTo)
	}

	buffer, options := gopacket.NewSerializeBuffer(), gopacket.SerializeOptions{FixLengths: true, ComputeChecksums: true}
	if t.SetNetworkLayerForChecksum(inner) == nil && gopacket.SerializeLayers(buffer, options, append(stack, inner, t, gopacket.Payload(payload))...) == nil {
		to := &unix.SockaddrLinklayer{Protocol: bits.ReverseBytes16(uint16(etherType)), Ifindex: f.Ifindex, Halen: uint8(len(f.MAC))}
		copy(to.Addr[:], f.MAC[:])
		_ = f.socket.Sendto(ctx, buffer.Bytes(), unix.MSG_DONTWAIT, to)
	}
}

// decode returns what an IP packet says to one of our ports, and who says it. The port is zero if it says nothing.
func decode(b []byte) (a arrival, protocol layers.IPProtocol, from netip.AddrPort, port uint16) {
	const udpLen = 8 // and ICMP's
	src, _, protocol, rest := decodeIP(b)
	if a.refused = protocol == layers.IPProtocolICMPv4 || protocol == layers.IPProtocolICMPv6; a.refused {
		_, src, protocol, rest = decodeIP(rest[min(udpLen, len(rest)):])
	}
	if len(rest) < udpLen {
		return a, protocol, from, 0
	}
	theirs, port := binary.BigEndian.Uint16(rest), binary.BigEndian.Uint16(rest[2:])
	switch {
	case a.refused:
		theirs, port = port, theirs
	case protocol != layers.IPProtocolTCP:
		a.payload = rest[udpLen:]
	case a.tcp.DecodeFromBytes(rest, gopacket.NilDecodeFeedback) == nil:
		a.payload = a.tcp.Payload
	default:
		port = 0
	}
	return a, protocol, netip.AddrPortFrom(src, theirs), port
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
