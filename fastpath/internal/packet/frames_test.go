package packet

import (
	"bytes"
	"net"
	"net/netip"
	"testing"

	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"
)

var ourMAC = [6]byte{2, 0, 0, 0, 0, 1}

// A family has the ends of a packet before translation, and after it.
type family struct {
	client, vip, source, backend netip.AddrPort
}

func eachFamily(t *testing.T, test func(*testing.T, family)) {
	at := netip.MustParseAddrPort
	t.Run("IPv4", func(t *testing.T) {
		test(t, family{at("198.51.100.7:40000"), at("192.0.2.1:80"), at("10.0.0.1:2000"), at("10.0.0.9:8080")})
	})
	t.Run("IPv6", func(t *testing.T) {
		test(t, family{at("[2001:db8:1::7]:40000"), at("[2001:db8::1]:80"), at("[fd00::1]:2000"), at("[fd00::9]:8080")})
	})
}

func tupleOf(protocol uint8, src, dst netip.AddrPort) *Tuple {
	var t Tuple
	t.Set(NewEndpoint(protocol, src), NewEndpoint(protocol, dst))
	return &t
}

// frame has gopacket build one. For protocols other than TCP and UDP, the payload follows the IP header.
func frame(t *testing.T, protocol uint8, src, dst netip.AddrPort, ttl uint8, payload []byte) []byte {
	t.Helper()
	ethernet := &layers.Ethernet{SrcMAC: net.HardwareAddr{2, 0, 0, 0, 0, 2}, DstMAC: ourMAC[:]}
	from, to, next := src.Addr().AsSlice(), dst.Addr().AsSlice(), layers.IPProtocol(protocol)
	var ip interface {
		gopacket.NetworkLayer
		gopacket.SerializableLayer
	}
	if src.Addr().Is4() {
		ethernet.EthernetType = layers.EthernetTypeIPv4
		ip = &layers.IPv4{Version: 4, TTL: ttl, Protocol: next, SrcIP: from, DstIP: to}
	} else {
		ethernet.EthernetType = layers.EthernetTypeIPv6
		ip = &layers.IPv6{Version: 6, HopLimit: ttl, NextHeader: next, SrcIP: from, DstIP: to}
	}

	stack := []gopacket.SerializableLayer{ethernet, ip}
	switch protocol {
	case TCP:
		tcp := &layers.TCP{SrcPort: layers.TCPPort(src.Port()), DstPort: layers.TCPPort(dst.Port()), ACK: true}
		check(t, tcp.SetNetworkLayerForChecksum(ip))
		stack = append(stack, tcp)
	case UDP:
		udp := &layers.UDP{SrcPort: layers.UDPPort(src.Port()), DstPort: layers.UDPPort(dst.Port())}
		check(t, udp.SetNetworkLayerForChecksum(ip))
		stack = append(stack, udp)
	}
	buffer := gopacket.NewSerializeBuffer()
	options := gopacket.SerializeOptions{FixLengths: true, ComputeChecksums: true}
	check(t, gopacket.SerializeLayers(buffer, options, append(stack, gopacket.Payload(payload))...))
	return buffer.Bytes()
}

// parse returns a packet with a copy of the frame, which must be of the kind.
func parse(t *testing.T, frame []byte, want Kind) *Packet {
	t.Helper()
	p := &Packet{Buffer: append(make([]byte, Headroom), frame...)}
	p.Frame = p.Buffer[Headroom:]
	if got := p.Parse(NewMAC(ourMAC)); got != want {
		t.Fatalf("kind %d, want %d, for %x", got, want, frame)
	}
	return p
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func sameBytes(t *testing.T, what string, got, want []byte) {
	t.Helper()
	if !bytes.Equal(got, want) {
		t.Errorf("%s:\n got %x\nwant %x", what, got, want)
	}
}
