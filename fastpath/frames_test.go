package fastpath

import (
	"cmp"
	"encoding/binary"
	"net/netip"
	"slices"
	"strings"

	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"
)

// A frame describes a packet for gopacket to build, so that no test trusts our own encoder.
type frame struct {
	srcMAC, dstMAC [6]byte
	src, dst       netip.AddrPort
	kind           string // udp, ping, pong, one of icmpErrors, or TCP's flags, such as "syn ack"
	ttl            uint8  // 64 if zero
	seq, ack       uint32
	window         uint16 // 512 if zero
	tcpOptions     string // as on the wire
	payload        string
	mtu            uint16 // that an error asks for
	options        bool   // of IPv4, or three extension headers of IPv6
	fragmentable   bool   // IPv4 without DF
	bare           bool   // as the engine makes its own packets: no id, class or window
}

// Their types and codes, in IPv4 and IPv6.
var icmpErrors = map[string][2]uint16{"unreachable": {3<<8 | 3, 1<<8 | 4}, "too big": {3<<8 | 4, 2 << 8}, "exceeded": {11 << 8, 3 << 8}}

func (f frame) with(change func(*frame)) frame {
	change(&f)
	return f
}

func (f frame) bytes() []byte {
	eth := &layers.Ethernet{SrcMAC: f.srcMAC[:], DstMAC: f.dstMAC[:], EthernetType: layers.EthernetTypeIPv4}
	v4 := &layers.IPv4{Version: 4, TTL: cmp.Or(f.ttl, 64), Flags: layers.IPv4DontFragment, SrcIP: f.src.Addr().AsSlice(), DstIP: f.dst.Addr().AsSlice()}
	v6 := &layers.IPv6{Version: 6, HopLimit: v4.TTL, SrcIP: v4.SrcIP, DstIP: v4.DstIP}
	var window uint16
	if !f.bare {
		v4.Id, v4.TOS, v6.FlowLabel, v6.TrafficClass, window = 0x1234, 0x2a, 0xabcde, 0x2a, cmp.Or(f.window, 512)
	}
	if f.options {
		v4.Options = []layers.IPv4Option{{OptionType: 148, OptionLength: 4, OptionData: []byte{0, 0}}}
	}
	if f.fragmentable {
		v4.Flags = 0
	}
	var ip interface {
		gopacket.NetworkLayer
		gopacket.SerializableLayer
	} = v4
	if f.src.Addr().Is6() {
		ip, eth.EthernetType = v6, layers.EthernetTypeIPv6
	}

	stack := []gopacket.SerializableLayer{eth, ip}
	has := func(flag string) bool { return strings.Contains(f.kind, flag) }
	switch codes, isError := icmpErrors[f.kind]; {
	case has("udp"):
		udp := &layers.UDP{SrcPort: layers.UDPPort(f.src.Port()), DstPort: layers.UDPPort(f.dst.Port())}
		must(udp.SetNetworkLayerForChecksum(ip))
		v4.Protocol, stack = layers.IPProtocolUDP, append(stack, udp)
	case isError && f.src.Addr().Is4():
		v4.Protocol, stack = layers.IPProtocolICMPv4, append(stack, &layers.ICMPv4{TypeCode: layers.ICMPv4TypeCode(codes[0]), Seq: f.mtu})
	case isError:
		icmp := &layers.ICMPv6{TypeCode: layers.ICMPv6TypeCode(codes[1])}
		must(icmp.SetNetworkLayerForChecksum(ip))
		v4.Protocol, stack = layers.IPProtocolICMPv6, append(stack, icmp, gopacket.Payload{0, 0, byte(f.mtu >> 8), byte(f.mtu)})
	case (has("ping") || has("pong")) && f.src.Addr().Is4():
		code := map[string]layers.ICMPv4TypeCode{"ping": layers.ICMPv4TypeEchoRequest << 8}[f.kind]
		v4.Protocol, stack = layers.IPProtocolICMPv4, append(stack, &layers.ICMPv4{TypeCode: code, Id: 7, Seq: 9})
	case has("ping") || has("pong"):
		icmp := &layers.ICMPv6{TypeCode: map[string]layers.ICMPv6TypeCode{"ping": 128 << 8, "pong": 129 << 8}[f.kind]}
		must(icmp.SetNetworkLayerForChecksum(ip))
		v4.Protocol, stack = layers.IPProtocolICMPv6, append(stack, icmp, &layers.ICMPv6Echo{Identifier: 7, SeqNumber: 9})
	default:
		tcp := &layers.TCP{
			SrcPort: layers.TCPPort(f.src.Port()), DstPort: layers.TCPPort(f.dst.Port()), Seq: f.seq, Ack: f.ack, Window: window,
			SYN: has("syn"), ACK: has("ack"), FIN: has("fin"), RST: has("rst"),
		}
		for rest := []byte(f.tcpOptions); len(rest) > 0; {
			option := layers.TCPOption{OptionType: layers.TCPOptionKind(rest[0]), OptionLength: 1}
			if rest[0] > 1 {
				option.OptionLength, option.OptionData = rest[1], rest[2:rest[1]]
			}
			tcp.Options, rest = append(tcp.Options, option), rest[option.OptionLength:]
		}
		must(tcp.SetNetworkLayerForChecksum(ip))
		v4.Protocol, stack = layers.IPProtocolTCP, append(stack, tcp)
	}
	v6.NextHeader = v4.Protocol
	if f.options && f.src.Addr().Is6() {
		// Hop-by-hop options, a routing header with no segment left, and destination options of twice the length.
		v6.NextHeader, stack = 0, slices.Insert(stack, 2, gopacket.SerializableLayer(gopacket.Payload{0: 43, 8: 60, 16: byte(v4.Protocol), 1, 31: 0}))
	}
	return serialize(append(stack, gopacket.Payload(f.payload))...)
}

func serialize(stack ...gopacket.SerializableLayer) []byte {
	buffer := gopacket.NewSerializeBuffer()
	must(gopacket.SerializeLayers(buffer, gopacket.SerializeOptions{FixLengths: true, ComputeChecksums: true}, stack...))
	return buffer.Bytes()
}

// ipPacket returns that of a frame, without padding.
func ipPacket(b []byte) []byte {
	if b[14]>>4 == 6 {
		return b[14:][:40+binary.BigEndian.Uint16(b[18:])]
	}
	return b[14:][:binary.BigEndian.Uint16(b[16:])]
}

// quoting makes f an error about the start of another frame.
func (f frame) quoting(b []byte, most int) frame {
	f.payload = string(ipPacket(b)[:min(len(ipPacket(b)), most)])
	return f
}

// pieces cuts f's payload after every so many bytes.
func (f frame) pieces(size int, id byte) (list [][]byte) {
	whole := f.bytes()
	start := transportOffset(whole)
	for i, data := range slices.Collect(slices.Chunk(ipPacket(whole)[start-14:], size)) {
		more := byte(min(len(ipPacket(whole))-(start-14)-i*size-len(data), 1))
		b := slices.Clone(whole[:start])
		if f.src.Addr().Is6() {
			b = append(append(b, b[20], 0, byte(i*size>>8), byte(i*size)|more, 0, 0, 0, id), data...)
			b[20] = 44
			binary.BigEndian.PutUint16(b[18:], uint16(len(b)-54))
		} else {
			ip := gopacket.NewPacket(whole, layers.LayerTypeEthernet, gopacket.Default).NetworkLayer().(*layers.IPv4)
			ip.Id, ip.Flags, ip.FragOffset = uint16(id), layers.IPv4Flag(more), uint16(i*size/8)
			b = append(b[:14], serialize(ip, gopacket.Payload(data))...)
		}
		list = append(list, b)
	}
	return list
}

// decode returns the addresses of a TCP or UDP frame.
func decode(b []byte) (f frame) {
	p := gopacket.NewPacket(b, layers.LayerTypeEthernet, gopacket.Default)
	side := func(ip, port gopacket.Endpoint) netip.AddrPort {
		addr, _ := netip.AddrFromSlice(ip.Raw())
		return netip.AddrPortFrom(addr, uint16(port.Raw()[0])<<8|uint16(port.Raw()[1]))
	}
	ips, ports := p.NetworkLayer().NetworkFlow(), p.TransportLayer().TransportFlow()
	return frame{dstMAC: [6]byte(b), srcMAC: [6]byte(b[6:]), src: side(ips.Src(), ports.Src()), dst: side(ips.Dst(), ports.Dst())}
}

// answer is what the receiver of f would send back.
func (f frame) answer(kind string) frame {
	return frame{srcMAC: f.dstMAC, dstMAC: f.srcMAC, src: f.dst, dst: f.src, kind: kind}
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}
