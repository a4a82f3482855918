package worker

import (
	"bytes"
	"net/netip"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weir-lb/weir/fastpath/internal/limit"
)

// The kernel holds an unanswered neighbour for three seconds, and by default has room for 1,024.
const (
	slowPacketsPerSecond = 200
	slowPacketBurst      = 128
)

// A SlowPath gives the kernel the packets for neighbours whose MAC address is not known yet.
// The kernel asks for that and holds them meanwhile, so a flow to a host on the link loses no first packet.
type SlowPath struct {
	bucket     *limit.Policer
	packets    chan slowPacket
	unresolved chan netip.Addr
}

type slowPacket struct {
	to netip.Addr
	ip []byte
}

// NewSlowPath returns one that sends nothing until Run.
func NewSlowPath() *SlowPath {
	return &SlowPath{
		bucket:     limit.NewPolicer(slowPacketsPerSecond, slowPacketBurst),
		packets:    make(chan slowPacket, slowPacketBurst),
		unresolved: make(chan netip.Addr, slowPacketBurst),
	}
}

// Unresolved names the neighbours to which it has sent. It is never closed.
func (s *SlowPath) Unresolved() <-chan netip.Addr { return s.unresolved }

// enqueue copies an IP packet that is ready to leave, if there is room.
func (s *SlowPath) enqueue(to netip.Addr, ip []byte, now time.Duration) bool {
	if !s.bucket.Allow(1, now) {
		return false
	}
	select {
	case s.packets <- slowPacket{to, bytes.Clone(ip)}:
		return true
	default:
		return false
	}
}

// Run sends packets until stop is closed.
func (s *SlowPath) Run(stop <-chan struct{}) {
	for {
		select {
		case <-stop:
			return
		case p := <-s.packets:
			p.send()
			select {
			case s.unresolved <- p.to:
			default:
			}
		}
	}
}

// send may lose the packet, as the link may.
func (p slowPacket) send() {
	family := unix.AF_INET6
	var to unix.Sockaddr = &unix.SockaddrInet6{Addr: p.to.As16()}
	if p.to.Is4() {
		family = unix.AF_INET
		to = &unix.SockaddrInet4{Addr: p.to.As4()}
	}
	// Each packet has a socket of its own, so that those for silent hosts cannot fill its buffer.
	fd, err := unix.Socket(family, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.IPPROTO_RAW)
	if err != nil {
		return
	}
	_ = unix.Sendto(fd, p.ip, 0, to)
	_ = unix.Close(fd)
}
