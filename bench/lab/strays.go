package lab

import (
	"errors"
	"math/rand/v2"
	"net"
	"net/netip"
	"strings"

	"github.com/google/gopacket/layers"
	"golang.org/x/sys/unix"
)

// A Stray is a TCP segment that has a connection's addresses, and that neither of its ends has sent.
type Stray struct {
	Flags    string // some of "syn", "ack", "fin" and "rst"
	Seq, Ack uint32 // how far beyond the right numbers these are
}

// SendStrays sends segments from h, in the name of its end of a connection.
// Nothing may read or write that end meanwhile.
func (h *Host) SendStrays(conn *net.TCPConn, strays ...Stray) error {
	seq, ack, err := nextNumbers(conn)
	if err != nil {
		return err
	}
	from, to := netip.MustParseAddrPort(conn.LocalAddr().String()), netip.MustParseAddrPort(conn.RemoteAddr().String())
	return h.sendStrays(from, to, seq, ack, strays)
}

// GuessStrays is SendStrays for whoever knows only a connection's addresses, of which from must be h's.
func (h *Host) GuessStrays(from, to netip.AddrPort, strays ...Stray) error {
	return h.sendStrays(from, to, rand.Uint32(), rand.Uint32(), strays)
}

func (h *Host) sendStrays(from, to netip.AddrPort, seq, ack uint32, strays []Stray) error {
	var raw *net.IPConn
	err := h.Do(func() (err error) {
		raw, err = net.DialIP("ip:tcp", &net.IPAddr{IP: from.Addr().AsSlice()}, &net.IPAddr{IP: to.Addr().AsSlice()})
		return err
	})
	if err != nil {
		return err
	}
	for _, s := range strays {
		s.Seq += seq
		s.Ack += ack
		err = errors.Join(err, s.write(raw, from, to))
	}
	return errors.Join(err, raw.Close())
}

// write takes s's numbers as they are.
func (s Stray) write(raw *net.IPConn, from, to netip.AddrPort) error {
	tcp := &layers.TCP{
		SrcPort: layers.TCPPort(from.Port()),
		DstPort: layers.TCPPort(to.Port()),
		Seq:     s.Seq,
		Ack:     s.Ack,
		SYN:     strings.Contains(s.Flags, "syn"),
		ACK:     strings.Contains(s.Flags, "ack"),
		FIN:     strings.Contains(s.Flags, "fin"),
		RST:     strings.Contains(s.Flags, "rst"),
		Window:  1000,
	}
	ip, _ := ipHeader(layers.IPProtocolTCP, from.Addr(), to.Addr())
	if err := tcp.SetNetworkLayerForChecksum(ip); err != nil {
		return err
	}
	segment, err := serialize(tcp)
	if err != nil {
		return err
	}
	_, err = raw.Write(segment)
	return err
}

// nextNumbers asks the kernel, which tells only while the socket is in repair mode.
func nextNumbers(conn *net.TCPConn) (seq, ack uint32, err error) {
	const receiveQueue, sendQueue = 1, 2 // of linux/tcp.h
	socket, err := conn.SyscallConn()
	if err != nil {
		return 0, 0, err
	}
	var errs []error
	err = socket.Control(func(fd uintptr) {
		set := func(option, value int) {
			errs = append(errs, unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, option, value))
		}
		next := func(queue int) uint32 {
			set(unix.TCP_REPAIR_QUEUE, queue)
			n, err := unix.GetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_QUEUE_SEQ)
			errs = append(errs, err)
			return uint32(n)
		}
		set(unix.TCP_REPAIR, unix.TCP_REPAIR_ON)
		seq = next(sendQueue)
		ack = next(receiveQueue)
		set(unix.TCP_REPAIR, unix.TCP_REPAIR_OFF_NO_WP)
	})
	return seq, ack, errors.Join(append(errs, err)...)
}
