package dsrprobe

import (
	"errors"
	"net/netip"
	"syscall"
	"testing"

	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"
)

func TestADatagramIsAnsweredOrRefused(t *testing.T) {
	for _, c := range []struct {
		path                      Path
		vip                       netip.AddrPort
		unreachable, timeExceeded uint8
	}{
		{path4, vip4, layers.ICMPv4TypeDestinationUnreachable, layers.ICMPv4TypeTimeExceeded},
		{path6, vip6, layers.ICMPv6TypeDestinationUnreachable, layers.ICMPv6TypeTimeExceeded},
	} {
		withBackend(t, func(t *testing.T, b *backend) {
			conn := b.dialUDP(c.path, c.vip)
			_, _ = conn.Write([]byte("ping"))
			sent := b.next()
			udp := sent.Layer(layers.LayerTypeUDP).(*layers.UDP)
			if string(udp.Payload) != "ping" || uint16(udp.DstPort) != c.vip.Port() {
				t.Fatalf("it has sent %v", sent)
			}

			b.icmp(sent, c.timeExceeded)
			answer := &layers.UDP{SrcPort: udp.DstPort, DstPort: udp.SrcPort}
			b.inject(c.vip.Addr().Next(), c.path.Source, layers.IPProtocolUDP, answer, gopacket.Payload("stray"))
			b.inject(c.vip.Addr(), c.path.Source, layers.IPProtocolUDP, answer, gopacket.Payload("pong"))
			buffer := make([]byte, 16)
			if n, err := conn.Read(buffer); err != nil || string(buffer[:n]) != "pong" {
				t.Fatalf("read %q: %v", buffer[:n], err)
			}

			b.icmp(sent, c.unreachable)
			if _, err := conn.Read(buffer); !errors.Is(err, syscall.ECONNREFUSED) {
				t.Fatal(err)
			}
		})
	}
}
