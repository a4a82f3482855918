package announce

import (
	"net"
	"net/netip"

	"github.com/mdlayher/arp"
)

var broadcast = net.HardwareAddr{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}

func answerARP(payload []byte, from net.HardwareAddr, s *State) (message, bool) {
	var request arp.Packet
	if err := request.UnmarshalBinary(payload); err != nil {
		return message{}, false
	}
	if request.Operation != arp.OperationRequest || s.Addrs[request.TargetIP] == 0 {
		return message{}, false
	}
	if request.SenderIP == request.TargetIP { // an announcement, not a request
		return message{}, false
	}
	return arpMessage(arp.OperationReply, request.TargetIP, s.MAC, request.SenderIP, request.SenderHardwareAddr, from)
}

// gratuitousARP is the announcement of RFC 5227, 2.3.
func gratuitousARP(addr netip.Addr, s *State) (message, bool) {
	return arpMessage(arp.OperationRequest, addr, s.MAC, addr, make(net.HardwareAddr, len(s.MAC)), broadcast)
}

func arpMessage(
	op arp.Operation, sender netip.Addr, mac [6]byte, target netip.Addr, targetMAC, to net.HardwareAddr,
) (message, bool) {
	p, err := arp.NewPacket(op, mac[:], sender, targetMAC, target)
	if err != nil {
		return message{}, false
	}
	payload, err := p.MarshalBinary()
	return message{to, payload}, err == nil
}
