package lab

import (
	"errors"
	"net"
	"net/netip"
	"time"

	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"
	"github.com/mdlayher/packet"
	"golang.org/x/sys/unix"

	"github.com/weir-lb/weir/fastpath/xsk"
)

// OpenQueue binds an AF_XDP socket to one of a port's queues.
func (p Port) OpenQueue(t T, queue int) (umem *xsk.UMEM) {
	t.Helper()
	queues := []xsk.Queue{{Ifindex: p.Interface(t, p.Link).Index, ID: queue}}
	Check(t, p.Do(func() (err error) { umem, err = xsk.Open(queues, xsk.Config{}); return err }))
	t.Cleanup(func() { _ = umem.Close() })
	return umem
}

// Inject sends frames, exactly as given, through a socket from OpenQueue.
func Inject(t T, umem *xsk.UMEM, frames ...[]byte) {
	t.Helper()
	for _, data := range frames {
		f, ok := umem.Alloc()
		f.Len = uint32(len(data))
		if !ok || copy(umem.Bytes(f), data) != len(data) || !umem.Sockets[0].Send(f) {
			t.Fatalf("inject: the peer is not taking frames")
		}
		umem.Flush()
	}
}

// A Capture holds the frames that reach a port's kernel, or leave it.
type Capture struct {
	conn *packet.Conn
}

// Capture starts one.
func (p Port) Capture(t T) *Capture {
	t.Helper()
	c, link := new(Capture), p.Interface(t, p.Link)
	Check(t, p.Do(func() (err error) { c.conn, err = packet.Listen(link, packet.Raw, unix.ETH_P_ALL, nil); return err }))
	t.Cleanup(func() { _ = c.conn.Close() })
	return c
}

// Next returns the next frame that matches.
func (c *Capture) Next(t T, match func(frame []byte) bool) []byte {
	t.Helper()
	Check(t, c.conn.SetReadDeadline(time.Now().Add(Patience)))
	for frame := make([]byte, 1<<16); ; {
		n, _, err := c.conn.ReadFrom(frame)
		Check(t, err)
		if match(frame[:n]) {
			return frame[:n]
		}
	}
}

// A Wire is the two ends of an Ethernet link.
type Wire struct {
	From, To net.HardwareAddr
}

// Frame builds a packet whose kind is syn, ack or udp.
func (w Wire) Frame(t T, from, to netip.AddrPort, kind, payload string) []byte {
	t.Helper()
	var transport interface {
		gopacket.SerializableLayer
		SetNetworkLayerForChecksum(gopacket.NetworkLayer) error
	} = &layers.TCP{SrcPort: layers.TCPPort(from.Port()), DstPort: layers.TCPPort(to.Port()), SYN: kind == "syn", ACK: kind == "ack"}
	protocol := layers.IPProtocolTCP
	if kind == "udp" {
		protocol, transport = layers.IPProtocolUDP, &layers.UDP{SrcPort: layers.UDPPort(from.Port()), DstPort: layers.UDPPort(to.Port())}
	}
	var ip interface {
		gopacket.SerializableLayer
		gopacket.NetworkLayer
	} = &layers.IPv4{Version: 4, TTL: 64, Protocol: protocol, SrcIP: from.Addr().Unmap().AsSlice(), DstIP: to.Addr().AsSlice()}
	eth := layers.Ethernet{SrcMAC: w.From, DstMAC: w.To, EthernetType: layers.EthernetTypeIPv4}
	if to.Addr().Is6() {
		eth.EthernetType, ip = layers.EthernetTypeIPv6, &layers.IPv6{Version: 6, HopLimit: 64, NextHeader: protocol, SrcIP: from.Addr().AsSlice(), DstIP: to.Addr().AsSlice()}
	}
	buffer := gopacket.NewSerializeBuffer()
	Check(t, errors.Join(transport.SetNetworkLayerForChecksum(ip),
		gopacket.SerializeLayers(buffer, gopacket.SerializeOptions{FixLengths: true, ComputeChecksums: true}, &eth, ip, transport, gopacket.Payload(payload))))
	return buffer.Bytes()
}

// Fragments cuts an Ethernet frame that has a plain IP header into pieces of size bytes, a multiple of eight.
func Fragments(frame []byte, size int) (pieces [][]byte) {
	whole := gopacket.NewPacket(frame, layers.LayerTypeEthernet, gopacket.Default)
	payload := whole.NetworkLayer().LayerPayload()
	for offset := 0; offset < len(payload); offset += size {
		data, more := payload[offset:min(offset+size, len(payload))], 0
		if offset+size < len(payload) {
			more = 1
		}
		var header gopacket.SerializableLayer
		switch ip := whole.NetworkLayer().(type) {
		case *layers.IPv4:
			ip.Flags, ip.FragOffset, header = layers.IPv4Flag(more), uint16(offset/8), ip
		case *layers.IPv6:
			data = append([]byte{byte(ip.NextHeader), 0, byte(offset >> 8), byte(offset | more), 0, 0, 0, 1}, data...)
			outer := *ip
			outer.NextHeader, header = layers.IPProtocolIPv6Fragment, &outer
		}
		buffer := gopacket.NewSerializeBuffer()
		_ = gopacket.SerializeLayers(buffer, gopacket.SerializeOptions{FixLengths: true, ComputeChecksums: true}, header, gopacket.Payload(data)) // it was decoded
		pieces = append(pieces, append(frame[:14:14], buffer.Bytes()...))
	}
	return pieces
}
