package fastpath

import (
	"bytes"
	"encoding/binary"
	"net/netip"
	"slices"
	"testing"

	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"
	"pgregory.net/rapid"

	"github.com/weir-lb/weir/fastpath/internal/packet"
)

// A packetCase starts from an empty flow table, one backend and one source port.
type packetCase struct {
	name   string
	mode   Mode
	wire   bool
	outer  *family // of the backend, if that is not the VIP's
	before []frame
	in     []byte
	want   []byte // nil if nothing is sent
	reason string // why it is dropped
}

const onlyPort = 2000

func transportOffset(b []byte) int {
	if b[14]>>4 == 6 {
		return 54
	}
	return 14 + int(b[14]&0xf)*4
}

func checksumField(b []byte) []byte {
	if gopacket.NewPacket(b, layers.LayerTypeEthernet, gopacket.Default).Layer(layers.LayerTypeTCP) != nil {
		return b[transportOffset(b)+16:]
	}
	return b[transportOffset(b)+6:]
}

// unfinished is f as a sender with checksum offload leaves it.
func unfinished(f frame) []byte {
	protocol, length := packet.TCP, 20+len(f.payload)
	if f.kind == "udp" {
		protocol, length = packet.UDP, 8+len(f.payload)
	}
	sum := protocol + length
	for addrs := append(f.src.Addr().AsSlice(), f.dst.Addr().AsSlice()...); len(addrs) > 0; addrs = addrs[2:] {
		sum += int(binary.BigEndian.Uint16(addrs))
	}
	b := f.bytes()
	binary.BigEndian.PutUint16(checksumField(b), uint16((sum-1)%0xffff+1))
	return b
}

func edit(b []byte, change func([]byte)) []byte {
	change(b)
	return b
}

// translated is a client's packet as a fullnat backend should get it.
func (fam family) translated(f frame) frame {
	f.srcMAC, f.dstMAC = ourMAC, fam.backend(0).Hop.MAC
	f.src, f.dst, f.ttl = netip.AddrPortFrom(fam.self.Addr(), onlyPort), fam.backend(0).Addr, 63
	return f
}

func packetCases(fam family) []packetCase {
	syn := fam.request(0, "syn")
	udp := fam.request(0, "udp").with(func(f *frame) { f.payload = "a payload of odd length, long enough." })
	data := fam.request(0, "ack").with(func(f *frame) { f.payload, f.ack = udp.payload, 77 })
	ping := fam.request(0, "ping").with(func(f *frame) { f.payload, f.ttl = udp.payload, 3 })
	nat := fam.translated
	dsr := func(f frame) frame { f.srcMAC, f.dstMAC = ourMAC, fam.backend(0).Hop.MAC; return f }
	own := func(f frame) frame { f.bare = true; return f }
	routed := func(f frame) frame { f.ttl = 63; return f }
	ttl := func(n uint8) func(*frame) { return func(f *frame) { f.ttl = n } }
	closed := func(f *frame) { f.dst = netip.AddrPortFrom(f.dst.Addr(), 81) }
	sized := func(n int) frame {
		return udp.with(func(f *frame) { f.payload = string(make([]byte, n-(transportOffset(udp.bytes())-14)-8)) })
	}
	corrupt := func(b []byte) { b[len(b)-1] ^= 0x40 }
	noChecksum := func(b []byte) { clear(checksumField(b)[:2]) }
	refusal := own(syn.answer("rst ack")).with(func(f *frame) { f.ack = 1001 })
	unreachable := func(f frame) []byte { return icmpError("unreachable", 0, f) }
	options := func(f *frame) { f.options = true }
	dnat := func(f frame) frame { return nat(f).with(func(to *frame) { to.src = f.src }) }

	cases := []packetCase{
		{name: "fullnat translates a SYN", in: syn.bytes(), want: nat(syn).bytes()},
		{name: "fullnat translates a datagram", in: udp.bytes(), want: nat(udp).bytes()},
		{name: "fullnat translates later segments", before: []frame{syn}, in: data.bytes(), want: nat(data).bytes()},
		{name: "fullnat translates a SYN-ACK back", before: []frame{syn}, in: nat(syn).answer("syn ack").bytes(), want: routed(syn.answer("syn ack")).bytes()},
		{name: "fullnat translates a datagram back", before: []frame{udp}, in: nat(udp).answer("udp").bytes(), want: routed(udp.answer("udp")).bytes()},
		{name: "fullnat passes a TTL of 2", in: syn.with(ttl(2)).bytes(), want: nat(syn).with(ttl(1)).bytes()},
		{name: "fullnat answers a TTL of 1", in: syn.with(ttl(1)).bytes(), reason: "ttl_expired", want: icmpError("exceeded", 0, syn.with(ttl(1)))},
		{name: "fullnat resets a segment without a flow", in: data.bytes(), reason: "no_flow", want: own(data.answer("rst")).with(func(f *frame) { f.seq = 77 }).bytes()},
		{name: "a reset is not answered", in: fam.request(0, "rst").bytes(), reason: "no_flow"},
		{name: "a corrupt segment is not answered", in: edit(data.bytes(), corrupt), reason: "no_flow"},

		{name: "nat keeps the source", mode: NAT, in: syn.bytes(), want: dnat(syn).bytes()},
		{name: "nat translates a SYN-ACK back", mode: NAT, before: []frame{syn}, in: dnat(syn).answer("syn ack").bytes(), want: routed(syn.answer("syn ack")).bytes()},
		{name: "nat translates a datagram back", mode: NAT, before: []frame{udp}, in: dnat(udp).answer("udp").bytes(), want: routed(udp.answer("udp")).bytes()},
		{name: "nat hides a backend from itself", mode: NAT, in: syn.with(func(f *frame) { f.src = netip.AddrPortFrom(fam.backends.Addr(), 40000) }).bytes(), want: nat(syn).bytes()},

		{name: "dsr changes only the MACs", mode: DSR, in: syn.with(ttl(1)).bytes(), want: dsr(syn).with(ttl(1)).bytes()},
		{name: "dsr picks up a connection midway", mode: DSR, in: data.bytes(), want: dsr(data).bytes()},
		{name: "dsr forwards a reset without a flow, counting a hop since no route has its sender", mode: DSR, in: fam.request(0, "rst").bytes(), want: dsr(fam.request(0, "rst")).with(func(f *frame) { f.ttl = 63 }).bytes()},

		{name: "an unfinished TCP checksum is finished", before: []frame{syn}, in: unfinished(data), want: nat(data).bytes()},
		{name: "an unfinished UDP checksum is finished", in: unfinished(udp), want: nat(udp).bytes()},
		{name: "an unfinished checksum is finished under dsr", mode: DSR, in: unfinished(data), want: dsr(data).bytes()},
		{name: "from a wire, no checksum is finished", mode: DSR, wire: true, in: unfinished(data), want: unfinished(dsr(data))},
		{name: "a corrupt segment stays corrupt", before: []frame{syn}, in: edit(data.bytes(), corrupt), want: edit(nat(data).bytes(), corrupt)},
		{name: "a corrupt datagram stays corrupt", in: edit(udp.bytes(), corrupt), want: edit(nat(udp).bytes(), corrupt)},
		{name: "a datagram without a checksum gets none", in: edit(udp.bytes(), noChecksum), want: edit(nat(udp).bytes(), noChecksum)},
		{name: "a frame's trailer is not summed", in: append(unfinished(udp), 1, 2, 3), want: append(nat(udp).bytes(), 1, 2, 3)},

		{name: "a packet of the MTU passes", in: sized(1500).bytes(), want: nat(sized(1500)).bytes()},
		{name: "a packet above the MTU does not", in: sized(1501).bytes(), reason: "too_big", want: icmpError("too big", 1500, sized(1501))},
		{name: "options are kept", in: udp.with(options).bytes(), want: nat(udp).with(options).bytes()},
		{name: "options are kept in a segment", before: []frame{syn}, in: data.with(options).bytes(), want: nat(data).with(options).bytes()},
		{name: "options are not echoed", in: ping.with(options).bytes(), want: own(ping.answer("pong")).with(func(f *frame) { f.payload = ping.payload }).bytes()},
		{name: "a fragmented ping is dropped", in: ping.pieces(16, 1)[0], reason: "unsupported"},
		{name: "a fragment that would overwrite TCP's flags is dropped", in: data.pieces(8, 1)[1], reason: "malformed"},
		{name: "dsr passes a first fragment unchanged", mode: DSR, in: udp.pieces(32, 1)[0], want: dsr(udp).pieces(32, 1)[0]},
		{name: "a ping is answered", in: ping.bytes(), want: own(ping.answer("pong")).with(func(f *frame) { f.payload = ping.payload }).bytes()},
		{name: "a corrupt ping is not", in: edit(ping.bytes(), corrupt), reason: "malformed"},
		{name: "other ICMP is dropped", in: fam.request(0, "pong").bytes(), reason: "unsupported"},
		{name: "a closed TCP port is refused", in: syn.with(closed).bytes(), reason: "closed_port", want: refusal.with(func(f *frame) { f.src = syn.with(closed).dst }).bytes()},
		{name: "a closed UDP port is refused", in: udp.with(closed).bytes(), reason: "closed_port", want: unreachable(udp.with(closed))},
		{name: "a long datagram is quoted in part", in: sized(1000).with(closed).bytes(), reason: "closed_port", want: unreachable(sized(1000).with(closed))},
		{name: "a corrupt datagram is not answered", in: edit(udp.with(closed).bytes(), corrupt), reason: "closed_port"},
		{name: "a frame for another MAC is left alone", in: syn.with(func(f *frame) { f.dstMAC[5]++ }).bytes(), reason: "other_host"},
		{name: "a packet from the VIP itself is dropped", in: syn.with(func(f *frame) { f.src = f.dst }).bytes(), reason: "bad_source"},
		{name: "a ping from a group is dropped", in: ping.with(func(f *frame) { f.srcMAC[0] |= 1 }).bytes(), reason: "bad_source"},
		{name: "a truncated packet is dropped", in: udp.bytes()[:len(udp.bytes())-1], reason: "malformed"},
		{name: "a TCP header longer than its packet is dropped", in: edit(syn.bytes(), func(b []byte) { b[transportOffset(b)+12] = 0xf0 }), reason: "malformed"},
	}
	cases = slices.Concat(cases, errorCases(fam), tunnelCases(fam))
	if fam.vip.Addr().Is6() {
		return append(cases,
			packetCase{name: "a packet that is routed onward is dropped", in: edit(udp.with(options).bytes(), func(b []byte) { b[65] = 1 }), reason: "unsupported"},
			packetCase{name: "an extension header longer than its packet is dropped", in: edit(udp.with(options).bytes(), func(b []byte) { b[55] = 99 }), reason: "malformed"},
		)
	}
	badID := func(b []byte) { b[18] ^= 1 }
	return append(cases, packetCase{name: "a corrupt IP header stays corrupt", in: edit(udp.bytes(), badID), want: edit(nat(udp).bytes(), badID)})
}

// icmpError is the engine's own ICMP error about f.
func icmpError(kind string, mtu uint16, f frame) []byte {
	return f.answer(kind).quoting(f.bytes(), 128).with(func(f *frame) { f.bare, f.mtu = true, mtu }).bytes()
}

// rig returns one that is ready for c's packet.
func (c packetCase) rig(t testing.TB, fam family) *rig {
	r := onePortRig(t, fam, c.mode, c.wire)
	r.engines[0].OuterID = 0
	if c.outer != nil {
		r.serve(fam.services(c.mode, c.outer.backend(0))...)
	}
	for _, f := range c.before {
		r.batch(0, f.bytes())
	}
	return r
}

func onePortRig(t testing.TB, fam family, mode Mode, wire bool) *rig {
	r := newRig(t, rigOptions{wire: wire})
	r.setHost(func(h *Host) { h.Ports = []uint16{onlyPort} })
	r.serve(fam.services(mode, fam.backend(0))...)
	return r
}

func expectFrame(t rapid.TB, got, want []byte) {
	t.Helper()
	if got != nil && len(got) < 60 { // the driver pads, as gopacket does
		got = append(got, make([]byte, 60-len(got))...)
	}
	if !bytes.Equal(got, want) {
		dump := func(b []byte) string { return gopacket.NewPacket(b, layers.LayerTypeEthernet, gopacket.Default).Dump() }
		t.Fatalf("got\n%s\nwant\n%s", dump(got), dump(want))
	}
}

func TestPackets(t *testing.T) {
	eachFamily(t, func(t *testing.T, fam family) {
		for _, c := range packetCases(fam) {
			t.Run(c.name, func(t *testing.T) {
				got, reason := c.rig(t, fam).verdict(0, c.in)
				if c.outer != nil && got != nil && got[14]>>4 == 6 && got[20] != packet.ICMPv6 {
					got[15], got[16], got[17] = got[15]&0xf0, 0, 0 // a tunnel's flow label is from the keyed hash
				}
				same(t, "drop reason", reason, c.reason)
				expectFrame(t, got, c.want)
			})
		}
	})
}

// Two payload bytes take a checksum through all its values, the two zeros among them.
func TestEveryChecksumValueIsTranslated(t *testing.T) {
	r := onePortRig(t, ipv4, FullNAT, false)
	for n := range 1 << 16 {
		in := ipv4.request(0, "udp").with(func(f *frame) { f.payload = string([]byte{byte(n), byte(n >> 8)}) })
		neverZero := func(b []byte) { // which gopacket overlooks
			if b[40]|b[41] == 0 {
				b[40], b[41] = 0xff, 0xff
			}
		}
		expectFrame(t, r.batch(0, edit(in.bytes(), neverZero))[0], edit(ipv4.translated(in).bytes(), neverZero))
	}
}

func TestRandomPayloadsAndClientsAreTranslated(t *testing.T) {
	eachFamily(t, func(t *testing.T, fam family) {
		r := onePortRig(t, fam, FullNAT, false)
		rapid.Check(t, func(t *rapid.T) {
			in := fam.request(rapid.IntRange(0, 1<<24).Draw(t, "client"), "syn")
			in.src = netip.AddrPortFrom(in.src.Addr(), rapid.Uint16().Draw(t, "port"))
			in.payload = string(rapid.SliceOfN(rapid.Byte(), 0, 1400).Draw(t, "payload"))
			for _, got := range r.batch(0, in.bytes(), unfinished(in)) {
				expectFrame(t, got, fam.translated(in).bytes())
			}
		})
	})
}
