package dsrprobe

import (
	"bytes"
	"net/netip"
	"strings"
	"testing"

	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"
)

func TestAProbeIsEncapsulatedAsItsPathSays(t *testing.T) {
	tunnel := func(path, outer Path, gre bool) Path {
		path.TunnelFrom, path.TunnelTo = outer.Source, outer.Source.Next()
		path.GRE = gre
		return path
	}
	const (
		inner4, outer4 = "IPv4 192.0.2.2->192.0.2.100 TCP", "IPv4 192.0.2.2->192.0.2.3 "
		inner6, outer6 = "IPv6 2001:db8::2->2001:db8::100 TCP", "IPv6 2001:db8::2->2001:db8::3 "
	)
	for _, c := range []struct {
		path Path
		vip  netip.AddrPort
		want string
	}{
		{path4, vip4, inner4},
		{path6, vip6, inner6},
		{tunnel(path4, path4, false), vip4, outer4 + inner4},
		{tunnel(path6, path4, false), vip6, outer4 + inner6},
		{tunnel(path4, path6, false), vip4, outer6 + inner4},
		{tunnel(path4, path6, true), vip4, outer6 + "GRE " + inner4},
		{tunnel(path6, path4, true), vip6, outer4 + "GRE " + inner6},
	} {
		withBackend(t, func(t *testing.T, b *backend) {
			b.halfOpen(c.path, c.vip)
			sent := b.next()
			var got []string
			for _, layer := range sent.Layers() {
				got = append(got, layer.LayerType().String())
				if ip, ok := layer.(gopacket.NetworkLayer); ok {
					got = append(got, ip.NetworkFlow().String())
				}
			}
			if strings.Join(got, " ") != c.want || sent.path != c.path {
				t.Errorf("got %v by %+v, want %s", got, sent.path, c.want)
			}
		})
	}
}

func FuzzDecode(f *testing.F) {
	buffer := gopacket.NewSerializeBuffer()
	ip := ipHeader(vip4.Addr(), path4.Source, layers.IPProtocolTCP, 64)
	_ = gopacket.SerializeLayers(buffer, gopacket.SerializeOptions{FixLengths: true}, ip, &layers.TCP{DstPort: firstPort})
	for n := range len(buffer.Bytes()) + 1 {
		f.Add(buffer.Bytes()[:n])
	}
	f.Fuzz(func(t *testing.T, packet []byte) {
		in, from, port := decode(packet)
		if port != 0 && (!from.addr.IsValid() || !bytes.Contains(packet, in.payload)) {
			t.Fatalf("%x is %+v from %v", packet, in, from)
		}
	})
}
