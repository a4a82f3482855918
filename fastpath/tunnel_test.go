package fastpath

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"
)

// tunnelled is the first frame that the engine sends into a tunnel of this family.
func (fam family) tunnelled(mode Mode, inner []byte) []byte {
	b := fam.backend(0)
	kind, protocol := layers.EthernetTypeIPv4, layers.IPProtocolIPv4
	if inner[14]>>4 == 6 {
		kind, protocol = layers.EthernetTypeIPv6, layers.IPProtocolIPv6
	}
	payload := ipPacket(inner)
	if mode == GRE {
		protocol, payload = layers.IPProtocolGRE, serialize(&layers.GRE{Protocol: kind}, gopacket.Payload(payload))
	}
	const class = 0x28 // the client's, without ECN
	eth, from, to := &layers.Ethernet{SrcMAC: ourMAC[:], DstMAC: b.Hop.MAC[:]}, fam.self.Addr().AsSlice(), b.Addr.Addr().AsSlice()
	eth.EthernetType = layers.EthernetTypeIPv6
	if len(to) == 16 {
		return serialize(eth, &layers.IPv6{Version: 6, HopLimit: 64, TrafficClass: class, NextHeader: protocol, SrcIP: from, DstIP: to}, gopacket.Payload(payload))
	}
	eth.EthernetType = layers.EthernetTypeIPv4
	return serialize(eth, &layers.IPv4{Version: 4, TTL: 64, TOS: class, Id: 1, Flags: layers.IPv4DontFragment, Protocol: protocol, SrcIP: from, DstIP: to}, gopacket.Payload(payload))
}

func tunnelCases(fam family) (cases []packetCase) {
	syn := fam.request(0, "syn")
	for mode, name := range [...]string{IPIP: "ipip", GRE: "gre"} {
		for _, outer := range families {
			if name == "" {
				continue
			}
			in := func(b []byte) []byte { return outer.tunnelled(Mode(mode), b) }
			overhead := len(ipPacket(in(syn.bytes()))) - len(ipPacket(syn.bytes()))
			sized := func(n int) frame {
				return syn.with(func(f *frame) { f.payload = string(make([]byte, n-len(ipPacket(syn.bytes())))) })
			}
			full, tooBig := sized(1500-overhead), fam.about("too big", syn.answer("ack").bytes(), 500)
			narrow := outer.about("too big", in(full.bytes()), 500).bytes()
			for _, c := range []packetCase{
				{name: "carries a SYN untouched", in: syn.bytes(), want: in(syn.bytes())},
				{name: "finishes a checksum", in: unfinished(syn), want: in(syn.bytes())},
				{name: "fills the MTU", in: full.bytes(), want: in(full.bytes())},
				{name: "asks for less", in: sized(1501 - overhead).bytes(), reason: "too_big", want: icmpError("too big", uint16(1500-overhead), sized(1501-overhead))},
				{name: "carries an error without a flow", in: tooBig.bytes(), want: in(tooBig.bytes())},
				{name: "tells the client of a narrow link", before: []frame{syn}, in: narrow, reason: "too_big", want: icmpError("too big", uint16(1400-overhead), full)},
				{name: "tells nobody who has no flow", in: narrow, reason: "stray_error"},
			} {
				c.name, c.mode, c.outer = fmt.Sprint(name, " in ", outer.name, " ", c.name), Mode(mode), &outer
				cases = append(cases, c)
			}
		}
	}
	return cases
}

func TestAFlowKeepsOneOuterSourceWithinThePrefix(t *testing.T) {
	r, b := newRig(t, rigOptions{flows: 1024}), ipv4.backend(0)
	b.TunnelSource = prefix("198.51.100.8/29")
	r.serve(ipv4.services(IPIP, b)...)
	used := make(map[netip.Addr]bool)
	for n := range 300 {
		out := r.batch(0, ipv4.request(n, "syn").bytes(), ipv4.request(n, "ack").bytes())
		same(t, "source", [4]byte(out[1][26:]), [4]byte(out[0][26:]))
		used[netip.AddrFrom4([4]byte(out[0][26:]))] = true
	}
	same(t, "sources", fmt.Sprint(used), "map[198.51.100.9:true 198.51.100.10:true 198.51.100.11:true 198.51.100.12:true 198.51.100.13:true 198.51.100.14:true]")
}

func TestATunnelsFlowEndsWithItsSource(t *testing.T) {
	r, b := newRig(t, rigOptions{}), ipv4.backend(0)
	b.TunnelSource = prefix("198.51.100.8/29")
	r.setHost(func(h *Host) { h.TunnelSources = []netip.Prefix{b.TunnelSource} })
	r.serve(ipv4.services(IPIP, b)...)
	r.batch(0, ipv4.request(0, "udp").bytes())
	r.wait(0)
	same(t, "flows", r.flows.Len(), 1)

	r.setHost(func(h *Host) { h.TunnelSources = nil })
	r.wait(0)
	same(t, "flows", r.flows.Len(), 0)
}
