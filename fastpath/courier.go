package fastpath

import (
	"bytes"
	"net/netip"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weir-lb/weir/fastpath/internal/limit"
	"github.com/weir-lb/weir/fastpath/internal/packet"
)

// The kernel holds an unanswered neighbour for three seconds, and by default has room for 1,024.
const (
	parcelsPerSecond = 200
	parcelBurst      = 128
)

// A courier gives the kernel the packets that go to a neighbour whose MAC address is not known yet.
// That asks for it and holds them meanwhile, so a flow to a host on the link loses no first packet.
type courier struct {
	bucket     *limit.Policer
	parcels    chan parcel
	unresolved chan netip.Addr
}

type parcel struct {
	to     netip.Addr
	packet []byte
}

func newCourier() *courier {
	return &courier{limit.NewPolicer(parcelsPerSecond, parcelBurst), make(chan parcel, parcelBurst), make(chan netip.Addr, parcelBurst)}
}

// Unresolved names hosts on a link to which flows leave, and that are not among the Neighbours. It is never closed.
func (f *Forwarder) Unresolved() <-chan netip.Addr { return f.pool.courier.unresolved }

// take copies a packet that is ready to leave, if there is room.
func (c *courier) take(to packet.Endpoint, frame []byte, now time.Duration) bool {
	if !c.bucket.Allow(1, now) {
		return false
	}
	select {
	case c.parcels <- parcel{to.IP(), bytes.Clone(frame[packet.EthernetLen:])}:
		return true
	default:
		return false
	}
}

func (c *courier) run(stop <-chan struct{}) {
	for {
		select {
		case <-stop:
			return
		case p := <-c.parcels:
			p.send()
			select {
			case c.unresolved <- p.to:
			default:
			}
		}
	}
}

// send may lose the packet, as the link may.
func (p parcel) send() {
	family, to := unix.AF_INET6, unix.Sockaddr(&unix.SockaddrInet6{Addr: p.to.As16()})
	if p.to.Is4() {
		family, to = unix.AF_INET, &unix.SockaddrInet4{Addr: p.to.As4()}
	}
	// A socket of its own, so that packets for silent hosts cannot fill its buffer.
	if fd, err := unix.Socket(family, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.IPPROTO_RAW); err == nil {
		_ = unix.Sendto(fd, p.packet, 0, to)
		_ = unix.Close(fd)
	}
}
