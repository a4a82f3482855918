package packet

import (
	"bytes"
	"testing"
)

func TestOnlyTCPAndUDPHavePortsAndOnlyTCPAHandshake(t *testing.T) {
	for n := range 256 {
		var tuple Tuple
		tuple.setProtocol(uint8(n))
		ports, handshake := n == TCP || n == UDP, n == TCP
		if got := TraitsOf(uint8(n)); got.Ports != ports || got.Handshake != handshake {
			t.Errorf("protocol %d has the traits %+v", n, got)
		}
		if tuple.HasPorts() != ports || tuple.HasHandshake() != handshake {
			t.Errorf("a tuple of protocol %d disagrees with its traits", n)
		}
	}
}

// Translate has TCP's and UDP's traits written out, and quoted packets go by the table.
func TestTranslationAgreesWithTheTraits(t *testing.T) {
	eachFamily(t, func(t *testing.T, f family) {
		for _, protocol := range []uint8{TCP, UDP} {
			reply := tupleOf(protocol, f.backend, f.source)
			in := frame(t, protocol, f.client, f.vip, 64, []byte("hello"))
			p := parse(t, in, Transport)
			p.Translate(reply)
			sameBytes(t, "translated", p.Frame, frame(t, protocol, f.source, f.backend, 63, []byte("hello")))

			byTraits := parse(t, in, Transport)
			segment := bytes.Clone(byTraits.Frame[p.l4:p.end])
			for sum := range 1 << 16 {
				le.PutUint16(segment[traits[protocol].checksum.offset:], uint16(sum))
				copy(p.Frame, in)
				copy(p.Frame[p.l4:], segment)
				copy(byTraits.Frame[p.l4:], segment)
				p.Translate(reply)
				byTraits.translateByTraits(reply)
				if !bytes.Equal(p.Frame[p.l4:], byTraits.Frame[p.l4:]) {
					t.Fatalf("%x became %x, and by the traits %x", segment, p.Frame[p.l4:], byTraits.Frame[p.l4:])
				}
			}
		}
	})
}

func TestAProtocolWithPortsNeedsOnlyARow(t *testing.T) {
	const sctp = 132 // whose checksum is a CRC, and leaves the addresses out
	traits[sctp] = Traits{Ports: true, headerLen: 12}
	t.Cleanup(func() { traits[sctp] = Traits{} })

	eachFamily(t, func(t *testing.T, f family) {
		header := func(src, dst uint16) []byte {
			return append(be.AppendUint16(be.AppendUint16(nil, src), dst), "tag.crc."...)
		}
		in := header(f.client.Port(), f.vip.Port())
		parse(t, frame(t, sctp, f.client, f.vip, 64, in[:11]), Malformed)

		p := parse(t, frame(t, sctp, f.client, f.vip, 64, in), Transport)
		if want := tupleOf(sctp, f.client, f.vip); p.Tuple != *want || !p.Intact() {
			t.Errorf("tuple %v, want %v; intact: %v", &p.Tuple, want, p.Intact())
		}
		p.FinishChecksum()
		p.Translate(tupleOf(sctp, f.backend, f.source))
		out := header(f.source.Port(), f.backend.Port())
		sameBytes(t, "translated", p.Frame, frame(t, sctp, f.source, f.backend, 63, out))
	})
}

func TestChecksumsOfProtocolsWithoutPortsFollowTheAddresses(t *testing.T) {
	eachFamily(t, func(t *testing.T, f family) {
		for protocol, covers := range map[uint8]bool{dccp: true, udpLite: true, GRE: false} {
			// sum is that of the payload and the pseudo-header, which a checksum that follows keeps constant.
			sum := func(p *Packet) uint16 { return fold(addBytes(p.pseudoHeaderSum(), p.Frame[p.l4:p.end])) }
			payload := []byte("some bytes of a header")
			p := parse(t, frame(t, protocol, f.client, f.vip, 64, payload), Other)
			before := sum(p)
			p.Translate(tupleOf(protocol, f.backend, f.source))
			p = parse(t, p.Frame, Other)
			if !covers {
				sameBytes(t, "payload", p.Frame[p.l4:p.end], payload)
			} else if after := sum(p); after != before {
				t.Errorf("protocol %d: the sum went from %x to %x", protocol, before, after)
			}
		}
	})
}

func TestOnlyUDPOverIPv4MayOmitItsChecksum(t *testing.T) {
	eachFamily(t, func(t *testing.T, f family) {
		for _, protocol := range []uint8{TCP, UDP} {
			p := parse(t, frame(t, protocol, f.client, f.vip, 64, []byte("hello")), Transport)
			if !p.Intact() {
				t.Errorf("protocol %d: a good checksum fails", protocol)
			}
			le.PutUint16(p.Frame[p.l4+uint16(traits[protocol].checksum.offset):], 0)
			if want := protocol == UDP && f.vip.Addr().Is4(); p.Intact() != want {
				t.Errorf("protocol %d: without a checksum, want intact to be %v", protocol, want)
			}
		}
	})
}
