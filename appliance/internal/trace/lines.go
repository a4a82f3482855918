// Package trace writes captured packets for people and for Wireshark. It does not know where they come from.
package trace

import (
	"fmt"
	"io"
	"net"
	"strings"

	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"

	"github.com/weir-lb/weir/fastpath"
)

// verdict is in, out or drop.
func verdict(s fastpath.CapturedPacket) string {
	switch {
	case s.Sent:
		return "out"
	case s.Drop != "":
		return "drop"
	}
	return "in"
}

// Line describes the headers of a packet, the outermost first.
func Line(s fastpath.CapturedPacket) string {
	parts := append(describeHeaders(s.Frame), fmt.Sprint(s.Length, " bytes"))
	line := fmt.Sprintf("%s %s %-4s %s",
		s.Time.Local().Format("15:04:05.000000"), s.Interface, verdict(s), strings.Join(parts, ", "))
	if s.Drop != "" {
		line += ": " + s.Drop
	}
	return line
}

func describeHeaders(frame []byte) []string {
	var h headers
	for _, layer := range gopacket.NewPacket(frame, layers.LayerTypeEthernet, gopacket.NoCopy).Layers() {
		if len(layer.LayerContents()) == 0 && layer.LayerType() != gopacket.LayerTypePayload {
			h.protocol += " (cut short)"
			break
		}
		h.add(layer)
		if layer.LayerType() == layers.LayerTypeUDP { // a tunnel within UDP is the client's own
			break
		}
	}
	h.flush()
	return h.parts
}

// headers holds back each IP header, so that it shares one part of the line with the transport header after it.
type headers struct {
	parts    []string
	pending  gopacket.Flow // the IP header's addresses, or zero
	protocol string        // what the IP header carries
}

func (h *headers) add(layer gopacket.Layer) {
	switch l := layer.(type) {
	case *layers.Dot1Q:
		h.parts = append(h.parts, fmt.Sprint("vlan ", l.VLANIdentifier))
	case *layers.IPv4:
		h.addIP(l.NetworkFlow(), l.Protocol)
	case *layers.IPv6:
		h.addIP(l.NetworkFlow(), l.NextHeader)
	case *layers.TCP:
		h.addPorts(uint16(l.SrcPort), uint16(l.DstPort), fmt.Sprintf("tcp [%s] seq %d ack %d", flags(l), l.Seq, l.Ack))
	case *layers.UDP:
		h.addPorts(uint16(l.SrcPort), uint16(l.DstPort), "udp")
	case *layers.ICMPv4:
		h.protocol = "icmp " + l.TypeCode.String()
		h.flush()
	case *layers.ICMPv6:
		h.protocol = "icmp " + l.TypeCode.String()
		h.flush()
	case *gopacket.Fragment:
		h.protocol += " fragment"
	}
}

func (h *headers) addIP(addresses gopacket.Flow, carries layers.IPProtocol) {
	h.flush()
	h.pending = addresses
	h.protocol = strings.ToLower(carries.String())
}

func (h *headers) addPorts(source, destination uint16, text string) {
	from := net.JoinHostPort(h.pending.Src().String(), fmt.Sprint(source))
	to := net.JoinHostPort(h.pending.Dst().String(), fmt.Sprint(destination))
	h.parts = append(h.parts, fmt.Sprintf("%s > %s %s", from, to, text))
	h.pending = gopacket.Flow{}
}

// flush writes a pending IP header without ports.
func (h *headers) flush() {
	if h.pending != (gopacket.Flow{}) {
		h.parts = append(h.parts, fmt.Sprintf("%s > %s %s", h.pending.Src(), h.pending.Dst(), h.protocol))
	}
	h.pending = gopacket.Flow{}
}

// Lines writes a Line for each packet.
type Lines struct {
	To io.Writer
}

// Write writes one packet.
func (l Lines) Write(s fastpath.CapturedPacket) error {
	_, err := fmt.Fprintln(l.To, Line(s))
	return err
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
