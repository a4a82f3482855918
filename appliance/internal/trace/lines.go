// Package trace writes captured packets for people and for Wireshark. It does not know where they come from.
package trace

import (
	"fmt"
	"net"
	"strings"

	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"

	"github.com/weir-lb/weir/fastpath"
)

// fate is in, out or drop.
func fate(s fastpath.Sighting) string {
	switch {
	case s.Sent:
		return "out"
	case s.Drop != "":
		return "drop"
	}
	return "in"
}

// Line describes the headers of a packet, the outermost first.
func Line(s fastpath.Sighting) string {
	var (
		parts []string
		ends  gopacket.Flow // of the IP header that is yet to be written
	)
	header := func(from, to, text string) {
		src, dst := ends.Src().String(), ends.Dst().String()
		if from != "" {
			src, dst = net.JoinHostPort(src, from), net.JoinHostPort(dst, to)
		}
		parts, ends = append(parts, fmt.Sprintf("%s > %s %s", src, dst, text)), gopacket.Flow{}
	}
	protocol := ""
	network := func(next gopacket.Flow, carries layers.IPProtocol) {
		if ends != (gopacket.Flow{}) {
			header("", "", protocol)
		}
		ends, protocol = next, strings.ToLower(carries.String())
	}
	for _, layer := range gopacket.NewPacket(s.Frame, layers.LayerTypeEthernet, gopacket.NoCopy).Layers() {
		if len(layer.LayerContents()) == 0 && layer.LayerType() != gopacket.LayerTypePayload {
			protocol += " (cut short)"
			break
		}
		switch l := layer.(type) {
		case *layers.Dot1Q:
			parts = append(parts, fmt.Sprint("vlan ", l.VLANIdentifier))
		case *layers.IPv4:
			network(l.NetworkFlow(), l.Protocol)
		case *layers.IPv6:
			network(l.NetworkFlow(), l.NextHeader)
		case *layers.TCP:
			header(fmt.Sprint(uint16(l.SrcPort)), fmt.Sprint(uint16(l.DstPort)), fmt.Sprintf("tcp [%s] seq %d ack %d", flags(l), l.Seq, l.Ack))
		case *layers.UDP:
			header(fmt.Sprint(uint16(l.SrcPort)), fmt.Sprint(uint16(l.DstPort)), "udp")
		case *layers.ICMPv4:
			header("", "", "icmp "+l.TypeCode.String())
		case *layers.ICMPv6:
			header("", "", "icmp "+l.TypeCode.String())
		case *gopacket.Fragment:
			protocol += " fragment"
		}
		if layer.LayerType() == layers.LayerTypeUDP { // what looks like a tunnel in there is the client's own affair
			break
		}
	}
	network(gopacket.Flow{}, 0)
	line := fmt.Sprintf("%s %s %-4s %s", s.Time.Local().Format("15:04:05.000000"), s.Interface, fate(s), strings.Join(append(parts, fmt.Sprint(s.Length, " bytes")), ", "))
	if s.Drop != "" {
		line += ": " + s.Drop
	}
	return line
}

// flags uses tcpdump's letters.
func flags(t *layers.TCP) (letters string) {
	for i, set := range []bool{t.SYN, t.FIN, t.RST, t.PSH, t.ACK} {
		if set {
			letters += "SFRP."[i : i+1]
		}
	}
	return letters
}
