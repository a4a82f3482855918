package announce

import (
	"encoding/binary"
	"net"
	"net/netip"
	"slices"

	"github.com/mdlayher/ndp"
	"golang.org/x/net/bpf"
	"golang.org/x/net/ipv6"
	"golang.org/x/sys/unix"
)

// A packet that still has this hop limit comes from the link itself.
const linkHops = 255

// A raw ICMPv6 socket would miss unicast probes, since the kernel does not have
// the address. So solicitations come from a packet socket, through this filter.
var solicitationFilter = ndpFilter(ipv6.ICMPTypeNeighborSolicitation)

func ndpFilter(kind ipv6.ICMPType) []bpf.Instruction {
	return []bpf.Instruction{
		bpf.LoadAbsolute{Off: 6, Size: 2},
		bpf.JumpIf{Val: unix.IPPROTO_ICMPV6<<8 | linkHops, SkipFalse: 3},
		bpf.LoadAbsolute{Off: ipv6.HeaderLen, Size: 2},
		bpf.JumpIf{Val: uint32(kind) << 8, SkipFalse: 1},
		bpf.RetConstant{Val: 1500},
		bpf.RetConstant{},
	}
}

// parseNDP returns no message for a packet that is not valid.
func parseNDP(payload []byte) (*ipv6.Header, ndp.Message) {
	header, err := ipv6.ParseHeader(payload)
	if err != nil || ipv6.HeaderLen+header.PayloadLen > len(payload) {
		return nil, nil
	}
	parsed, _ := ndp.ParseMessage(payload[ipv6.HeaderLen:][:header.PayloadLen])
	return header, parsed
}

var allNodesMAC = net.HardwareAddr{0x33, 0x33, 0, 0, 0, 1}

// answerNDP follows RFC 4861, 7.2.4.
func answerNDP(payload []byte, from net.HardwareAddr, s *State) (message, bool) {
	header, parsed := parseNDP(payload)
	solicitation, ok := parsed.(*ndp.NeighborSolicitation)
	if !ok || s.Addrs[solicitation.TargetAddress] == 0 {
		return message{}, false
	}
	if header.Src.IsUnspecified() { // the sender is about to take the address
		return unsolicitedAdvertisement(solicitation.TargetAddress, s)
	}
	return advertisement(solicitation.TargetAddress, s, netip.AddrFrom16([16]byte(header.Src)), from)
}

func unsolicitedAdvertisement(addr netip.Addr, s *State) (message, bool) {
	return advertisement(addr, s, netip.IPv6LinkLocalAllNodes(), allNodesMAC)
}

func advertisement(addr netip.Addr, s *State, to netip.Addr, toMAC net.HardwareAddr) (message, bool) {
	return ndpMessage(&ndp.NeighborAdvertisement{
		Solicited:     !to.IsMulticast(),
		Router:        s.Router,
		Override:      true,
		TargetAddress: addr,
		Options:       []ndp.Option{&ndp.LinkLayerAddress{Direction: ndp.Target, Addr: s.MAC[:]}},
	}, addr, to, toMAC)
}

func ndpMessage(m ndp.Message, from, to netip.Addr, toMAC net.HardwareAddr) (message, bool) {
	body, err := ndp.MarshalMessageChecksum(m, from, to)
	b := binary.BigEndian.AppendUint16([]byte{ipv6.Version << 4, 0, 0, 0}, uint16(len(body)))
	b = append(b, unix.IPPROTO_ICMPV6, linkHops)
	return message{toMAC, slices.Concat(b, from.AsSlice(), to.AsSlice(), body)}, err == nil
}
