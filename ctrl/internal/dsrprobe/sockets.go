package dsrprobe

import (
	"context"
	"errors"
	"io"
	"math/bits"
	"slices"

	"github.com/google/gopacket/layers"
	"github.com/mdlayher/socket"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// A kernel opens the sockets that a Dialer needs. Tests have one of their own.
type kernel interface {
	// listen opens the packet socket of one family, and has it deliver the packets that may be answers.
	listen(t layers.EthernetType, deliver func(packet []byte)) (packetSocket, error)
	// hold binds a port, so that the kernel neither uses it nor refuses the answers that come to it.
	hold(heldPort) (io.Closer, error)
}

type packetSocket interface {
	send(ctx context.Context, packet []byte, t layers.EthernetType, path Path)
	close()
}

type linux struct{}

// listen receives from all interfaces, ahead of the firewall, because answers may come by any.
func (linux) listen(t layers.EthernetType, deliver func(packet []byte)) (packetSocket, error) {
	c, err := open(unix.AF_PACKET, unix.SOCK_DGRAM, filter(t), &unix.SockaddrLinklayer{Protocol: networkOrder(t)})
	if err != nil {
		return nil, err
	}
	_ = c.SetReadBuffer(4 << 20) // a smaller one only costs retries
	s := linuxSocket{c}
	go s.receive(deliver)
	return s, nil
}

// hold uses a socket that drops everything.
func (linux) hold(p heldPort) (io.Closer, error) {
	source, port := p.addr.Addr(), int(p.addr.Port())
	family := unix.AF_INET6
	var addr unix.Sockaddr = &unix.SockaddrInet6{Addr: source.As16(), Port: port}
	if source.Is4() {
		family = unix.AF_INET
		addr = &unix.SockaddrInet4{Addr: source.As4(), Port: port}
	}
	dropAll := []bpf.Instruction{bpf.RetConstant{}}
	if p.protocol == layers.IPProtocolUDP {
		return open(family, unix.SOCK_DGRAM, dropAll, addr)
	}
	c, err := open(family, unix.SOCK_STREAM, dropAll, addr)
	if err != nil {
		return nil, err
	}
	if err := c.Listen(1); err != nil {
		_ = c.Close()
		return nil, err
	}
	return c, nil
}

type linuxSocket struct{ conn *socket.Conn }

func (s linuxSocket) receive(deliver func(packet []byte)) {
	buffer := make([]byte, 1<<16)
	for {
		n, _, err := s.conn.Recvfrom(context.Background(), buffer, 0)
		if err != nil { // a socket on all interfaces fails only when it is closed
			return
		}
		deliver(slices.Clone(buffer[:n]))
	}
}

func (s linuxSocket) send(ctx context.Context, packet []byte, t layers.EthernetType, path Path) {
	to := &unix.SockaddrLinklayer{Protocol: networkOrder(t), Ifindex: path.Ifindex, Halen: uint8(len(path.MAC))}
	copy(to.Addr[:], path.MAC[:])
	_ = s.conn.Sendto(ctx, packet, unix.MSG_DONTWAIT, to)
}

func (s linuxSocket) close() {
	_ = s.conn.Close() // nothing waits to be written
}

func networkOrder(t layers.EthernetType) uint16 { return bits.ReverseBytes16(uint16(t)) }

func open(family, kind int, filter []bpf.Instruction, addr unix.Sockaddr) (*socket.Conn, error) {
	program, err := bpf.Assemble(filter)
	if err != nil {
		return nil, err
	}
	c, err := socket.Socket(family, kind, 0, "probe", nil)
	if err != nil {
		return nil, err
	}
	if err := c.SetBPF(program); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	if err := c.Bind(addr); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

// filter passes ICMP's "unreachable", and TCP and UDP to the block of ports.
func filter(t layers.EthernetType) []bpf.Instruction {
	icmp, unreachable := uint32(unix.IPPROTO_ICMP), uint32(layers.ICMPv4TypeDestinationUnreachable)
	// The start loads the length of the IP header into X, and its protocol into A.
	start := []bpf.Instruction{bpf.LoadMemShift{Off: 0}, bpf.LoadAbsolute{Off: 9, Size: 1}}
	if t == layers.EthernetTypeIPv6 {
		icmp, unreachable = unix.IPPROTO_ICMPV6, layers.ICMPv6TypeDestinationUnreachable
		start = []bpf.Instruction{bpf.LoadConstant{Dst: bpf.RegX, Val: 40}, bpf.LoadAbsolute{Off: 6, Size: 1}}
	}
	return append(start,
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: icmp, SkipFalse: 2},
		bpf.LoadIndirect{Off: 0, Size: 1},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: unreachable, SkipTrue: 3, SkipFalse: 4},
		bpf.LoadIndirect{Off: 2, Size: 2},
		bpf.ALUOpConstant{Op: bpf.ALUOpAnd, Val: 1<<16 - Ports},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: firstPort, SkipFalse: 1},
		bpf.RetConstant{Val: 1 << 16},
		bpf.RetConstant{})
}
