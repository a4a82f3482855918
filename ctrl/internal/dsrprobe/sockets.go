package dsrprobe

import (
	"context"
	"errors"
	"fmt"
	"math/bits"
	"net"
	"net/netip"
	"slices"

	"github.com/google/gopacket/layers"
	"github.com/mdlayher/socket"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

func open(family, kind int, filter []bpf.Instruction, addr unix.Sockaddr) (*socket.Conn, error) {
	program, err := bpf.Assemble(filter)
	if err != nil {
		return nil, err
	}
	c, err := socket.Socket(family, kind, 0, "probe", nil)
	if err != nil {
		return nil, err
	}
	if err = c.SetBPF(program); err == nil {
		err = c.Bind(addr)
	}
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func etherTypeOf(addr netip.Addr) layers.EthernetType {
	if addr.Is4() {
		return layers.EthernetTypeIPv4
	}
	return layers.EthernetTypeIPv6
}

// filter passes ICMP's "unreachable", and TCP and UDP to the block of ports.
func filter(t layers.EthernetType) []bpf.Instruction {
	icmp, unreachable := uint32(unix.IPPROTO_ICMP), uint32(layers.ICMPv4TypeDestinationUnreachable)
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

// listen returns the socket of one family. It hears all interfaces, ahead of the firewall: answers may come by any.
func (d *Dialer) listen(t layers.EthernetType) (*socket.Conn, error) {
	if d.closed {
		return nil, net.ErrClosed
	}
	if d.sockets == nil {
		d.sockets = make(map[layers.EthernetType]*socket.Conn)
		d.flows = make(map[destination]map[uint16]*flow)
		d.holders = make(map[heldPort]*holder)
	}
	if d.sockets[t] == nil {
		c, err := open(unix.AF_PACKET, unix.SOCK_DGRAM, filter(t), &unix.SockaddrLinklayer{Protocol: bits.ReverseBytes16(uint16(t))})
		if err != nil {
			return nil, fmt.Errorf("open a packet socket: %w", err)
		}
		_ = c.SetReadBuffer(4 << 20) // a smaller one only costs retries
		d.sockets[t] = c
		go d.receive(c)
	}
	return d.sockets[t], nil
}

func (d *Dialer) receive(c *socket.Conn) {
	for buffer := make([]byte, 1<<16); ; {
		n, _, err := c.Recvfrom(context.Background(), buffer, 0)
		if err != nil { // on all interfaces, only closing it does that
			return
		}
		a, protocol, from, port := decode(slices.Clone(buffer[:n]))
		d.mu.Lock()
		f := d.flows[destination{from, protocol}][port]
		d.mu.Unlock()
		if f != nil {
			select {
			case f.arrivals <- a:
			default:
			}
		}
	}
}

// Close ends the sockets.
func (d *Dialer) Close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.closed = true
	for _, c := range d.sockets {
		_ = c.Close() // nothing waits to be written
	}
}
