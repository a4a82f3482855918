// Package dsrprobe connects to a VIP at one chosen backend, as a DSR flow would
// reach it. It knows nothing of what is said over the connection.
//
// The kernel would send such packets wherever it routes the VIP, and cannot be
// told otherwise without rules or devices that outlive the process. So they
// pass through packet sockets, with a TCP that is just enough for a probe.
package dsrprobe

import (
	"context"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/google/gopacket/layers"
	"github.com/mdlayher/socket"
)

// A Path is how packets get to a backend.
type Path struct {
	Ifindex int
	MAC     [6]byte
	Source  netip.Addr // this machine's, in the VIP's family

	// A tunnel, if these are valid.
	TunnelFrom, TunnelTo netip.Addr
	GRE                  bool
}

// A Dialer opens its sockets when they are first needed, and keeps them until Close. Its zero value is ready.
type Dialer struct {
	mu      sync.Mutex
	sockets map[layers.EthernetType]*socket.Conn
	flows   map[destination]map[uint16]*flow // by our port
	holders map[heldPort]*holder
	turn    uint16
	closed  bool
}

// A flow is one connection's packets.
type flow struct {
	Path
	socket   *socket.Conn
	protocol layers.IPProtocol
	port     uint16
	to       netip.AddrPort
	arrivals chan arrival
}

// An arrival is a segment, a datagram's payload, or word that the port is closed.
type arrival struct {
	tcp     layers.TCP
	payload []byte
	refused bool
}

// A conn is the caller's end of a flow.
type conn struct {
	net.Conn
	errno   atomic.Uintptr // why the other end was closed
	expired func() error   // the caller's context may close it before there is an errno
}

func (c *conn) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	if errno := c.errno.Load(); err != nil && errno != 0 {
		err = syscall.Errno(errno)
	} else if err != nil && c.expired() != nil {
		err = syscall.ETIMEDOUT
	}
	return n, err
}

// HalfOpen returns nil if a SYN draws a SYN-ACK. It answers that with a reset, so the server never accepts a connection.
func (d *Dialer) HalfOpen(ctx context.Context, way Path, to netip.AddrPort) error {
	f := &flow{Path: way, protocol: layers.IPProtocolTCP, to: to, arrivals: make(chan arrival, 4)}
	release, err := d.register(f)
	if err != nil {
		return err
	}
	defer release()
	s := &stream{flow: f}
	if err := s.connect(ctx); err != nil {
		return err
	}
	s.segment(context.WithoutCancel(ctx), layers.TCP{Seq: s.next, RST: true}, nil)
	return nil
}

// Dial connects over tcp or udp. The connection ends with ctx.
func (d *Dialer) Dial(ctx context.Context, way Path, network string, to netip.AddrPort) (net.Conn, error) {
	f := &flow{Path: way, protocol: layers.IPProtocolTCP, to: to, arrivals: make(chan arrival, 64)}
	if network == "udp" {
		f.protocol = layers.IPProtocolUDP
	}
	release, err := d.register(f)
	if err != nil {
		return nil, err
	}
	carry := f.carryDatagrams
	if f.protocol == layers.IPProtocolTCP {
		s := &stream{flow: f}
		if err := s.connect(ctx); err != nil {
			release()
			return nil, err
		}
		s.acknowledge(ctx)
		carry = s.carry
	}

	near, far := net.Pipe()
	c, writes, reads := &conn{Conn: near, expired: ctx.Err}, make(chan []byte), make(chan []byte, 64)
	ctx, cancel := context.WithCancel(ctx)
	context.AfterFunc(ctx, func() { _ = far.Close() })
	go func() {
		defer cancel()
		for {
			buffer := make([]byte, maxPayload)
			n, err := far.Read(buffer)
			if err != nil {
				return
			}
			select {
			case writes <- buffer[:n]:
			case <-ctx.Done():
			}
		}
	}()
	go func() {
		defer cancel()
		for data := range reads {
			_, _ = far.Write(data) // fails only once nobody is listening
		}
	}()
	go func() {
		defer release()
		defer close(reads)
		c.errno.Store(uintptr(carry(ctx, writes, reads)))
	}()
	return c, nil
}

func (f *flow) carryDatagrams(ctx context.Context, writes <-chan []byte, reads chan<- []byte) syscall.Errno {
	for {
		select {
		case <-ctx.Done():
			return syscall.ETIMEDOUT
		case data := <-writes:
			f.send(ctx, &layers.UDP{SrcPort: layers.UDPPort(f.port), DstPort: layers.UDPPort(f.to.Port())}, data)
		case a := <-f.arrivals:
			if a.refused {
				return syscall.ECONNREFUSED
			}
			offer(reads, a.payload)
		}
	}
}

func offer(reads chan<- []byte, data []byte) bool {
	select {
	case reads <- data:
		return true
	default:
		return false
	}
}
