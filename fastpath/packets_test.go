package fastpath

import (
	"bytes"
	"encoding/binary"
	"net/netip"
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
	unreachable := func(f frame) []byte {
		quote := f.bytes()[14:]
		return own(f.answer("unreachable")).with(func(f *frame) { f.payload = string(quote[:min(len(quote), 128)]) }).bytes()
	}

	cases := []packetCase{
		{name: "fullnat translates a SYN", in: syn.bytes(), want: nat(syn).bytes()},
		{name: "fullnat translates a datagram", in: udp.bytes(), want: nat(udp).bytes()},
		{name: "fullnat translates later segments", before: []frame{syn}, in: data.bytes(), want: nat(data).bytes()},
		{name: "fullnat translates a SYN-ACK back", before: []frame{syn}, in: nat(syn).answer("syn ack").bytes(), want: routed(syn.answer("syn ack")).bytes()},
		{name: "fullnat translates a datagram back", before: []frame{udp}, in: nat(udp).answer("udp").bytes(), want: routed(udp.answer("udp")).bytes()},
		{name: "fullnat passes a TTL of 2", in: syn.with(ttl(2)).bytes(), want: nat(syn).with(ttl(1)).bytes()},
		{name: "fullnat drops a TTL of 1", in: syn.with(ttl(1)).bytes(), reason: "ttl_expired"},
		{name: "fullnat resets a segment without a flow", in: data.bytes(), reason: "no_flow", want: own(data.answer("rst")).with(func(f *frame) { f.seq = 77 }).bytes()},
		{name: "a reset is not answered", in: fam.request(0, "rst").bytes(), reason: "no_flow"},
		{name: "a corrupt segment is not answered", in: edit(data.bytes(), corrupt), reason: "no_flow"},

		{name: "dsr changes only the MACs", mode: DSR, in: syn.with(ttl(1)).bytes(), want: dsr(syn).with(ttl(1)).bytes()},
		{name: "dsr picks up a connection midway", mode: DSR, in: data.bytes(), want: dsr(data).bytes()},
		{name: "dsr forwards a reset without a flow", mode: DSR, in: fam.request(0, "rst").bytes(), want: dsr(fam.request(0, "rst")).bytes()},

		{name: "an unfinished TCP checksum is finished", before: []frame{syn}, in: unfinished(data), want: nat(data).bytes()},
		{name: "an unfinished UDP checksum is finished", in: unfinished(udp), want: nat(udp).bytes()},
		{name: "an unfinished checksum is finished under dsr", mode: DSR, in: unfinished(data), want: dsr(data).bytes()},
		{name: "from a wire, no checksum is finished", mode: DSR, wire: true, in: unfinished(data), want: unfinished(dsr(data))},
		{name: "a corrupt segment stays corrupt", before: []frame{syn}, in: edit(data.bytes(), corrupt), want: edit(nat(data).bytes(), corrupt)},
		{name: "a corrupt datagram stays corrupt", in: edit(udp.bytes(), corrupt), want: edit(nat(udp).bytes(), corrupt)},
		{name: "a datagram without a checksum gets none", in: edit(udp.bytes(), noChecksum), want: edit(nat(udp).bytes(), noChecksum)},
		{name: "a frame's trailer is not summed", in: append(unfinished(udp), 1, 2, 3), want: append(nat(udp).bytes(), 1, 2, 3)},

		{name: "a packet of the MTU passes", in: sized(1500).bytes(), want: nat(sized(1500)).bytes()},
		{name: "a packet above the MTU does not", in: sized(1501).bytes(), reason: "too_big"},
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
	if fam.vip.Addr().Is6() {
		return append(cases, packetCase{name: "a fragment is dropped", in: edit(udp.bytes(), func(b []byte) { b[20] = 44 }), reason: "fragment"})
	}
	options := func(f *frame) { f.options = true }
	badID := func(b []byte) { b[18] ^= 1 }
	return append(cases,
		packetCase{name: "IP options are kept", in: udp.with(options).bytes(), want: nat(udp).with(options).bytes()},
		packetCase{name: "IP options are not echoed", in: ping.with(options).bytes(), want: own(ping.answer("pong")).with(func(f *frame) { f.payload = ping.payload }).bytes()},
		packetCase{name: "a corrupt IP header stays corrupt", in: edit(udp.bytes(), badID), want: edit(nat(udp).bytes(), badID)},
		packetCase{name: "a first fragment is dropped", in: edit(udp.bytes(), func(b []byte) { b[20] = 0x20 }), reason: "fragment"},
		packetCase{name: "a later fragment is dropped", in: edit(udp.bytes(), func(b []byte) { b[21] = 1 }), reason: "fragment"},
	)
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
				r := onePortRig(t, fam, c.mode, c.wire)
				for _, f := range c.before {
					r.pass(f)
				}
				got, reason := r.verdict(0, c.in)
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

// Frames have no spare capacity here, so a write past the end would panic.
func TestMangledFramesNeverPanicAndAreAccountedFor(t *testing.T) {
	eachFamily(t, func(t *testing.T, fam family) {
		r, cases := onePortRig(t, fam, FullNAT, false), packetCases(fam)
		run := func(t rapid.TB, b []byte) {
			if out, reason := r.verdict(0, b); out == nil && reason == "" {
				t.Fatalf("neither sent nor counted: %x", b)
			}
		}
		for _, c := range cases {
			for n := range min(len(c.in), 100) {
				run(t, c.in[:n])
			}
		}
		rapid.Check(t, func(t *rapid.T) {
			for _, c := range cases {
				b := bytes.Clone(c.in)
				for range rapid.IntRange(1, 3).Draw(t, "edits") {
					b[rapid.IntRange(12, min(len(b), 74)-1).Draw(t, "at")] = rapid.Byte().Draw(t, "value")
				}
				run(t, b)
			}
		})
	})
}
