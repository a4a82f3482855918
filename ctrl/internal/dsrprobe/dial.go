// Package dsrprobe connects to a VIP at one chosen backend, as a DSR flow would reach it. It knows nothing of what is
// said over the connection, or of how a backend's Path is found.
//
// The kernel would send such packets wherever it routes the VIP, and cannot be told otherwise without rules or
// devices that outlive the process. So they pass through packet sockets, with a TCP that is just enough for a probe.
package dsrprobe

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"sync"

	"github.com/google/gopacket/layers"
)

// A Path is how packets get to a backend.
type Path struct {
	Ifindex int
	MAC     [6]byte
	Source  netip.Addr // this machine's, in the VIP's family

	// The packets are encapsulated if these outer addresses are valid: in GRE, or else IP in IP.
	TunnelFrom, TunnelTo netip.Addr
	GRE                  bool
}

// A Dialer opens its sockets when they are first needed, and keeps them until Close.
type Dialer struct {
	kernel kernel

	mu       sync.Mutex
	sockets  map[layers.EthernetType]packetSocket
	flows    map[destination]map[uint16]*flow // by our port
	holders  map[heldPort]*holder
	nextPort uint16
	closed   bool
}

// NewDialer returns a Dialer that has no sockets yet.
func NewDialer() *Dialer { return newDialer(linux{}) }

func newDialer(k kernel) *Dialer {
	return &Dialer{
		kernel:  k,
		sockets: make(map[layers.EthernetType]packetSocket),
		flows:   make(map[destination]map[uint16]*flow),
		holders: make(map[heldPort]*holder),
	}
}

// Close closes the packet sockets.
func (d *Dialer) Close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.closed = true
	for _, s := range d.sockets {
		s.close()
	}
}

// A flow is one connection's packets.
type flow struct {
	Path
	socket   packetSocket
	protocol layers.IPProtocol
	port     uint16
	to       netip.AddrPort
	inbox    chan incoming
}

// HalfOpen returns nil if a SYN draws a SYN-ACK. It answers with a reset, so the server never accepts a connection.
func (d *Dialer) HalfOpen(ctx context.Context, path Path, to netip.AddrPort) error {
	f := &flow{Path: path, protocol: layers.IPProtocolTCP, to: to, inbox: make(chan incoming, 4)}
	if err := d.register(f); err != nil {
		return err
	}
	defer d.unregister(f)
	s := &stream{flow: f}
	if err := s.connect(ctx); err != nil {
		return err
	}
	s.segment(context.WithoutCancel(ctx), layers.TCP{Seq: s.next, RST: true}, nil)
	return nil
}

// Dial connects over tcp or udp. The connection ends with ctx.
func (d *Dialer) Dial(ctx context.Context, path Path, network string, to netip.AddrPort) (net.Conn, error) {
	f := &flow{Path: path, protocol: layers.IPProtocolTCP, to: to, inbox: make(chan incoming, queueLen)}
	if network == "udp" {
		f.protocol = layers.IPProtocolUDP
	}
	if err := d.register(f); err != nil {
		return nil, err
	}
	release := func() { d.unregister(f) }
	if f.protocol == layers.IPProtocolUDP {
		return newConn(ctx, f.runUDP, release), nil
	}
	s := &stream{flow: f}
	if err := s.connect(ctx); err != nil {
		release()
		return nil, err
	}
	s.acknowledge(ctx)
	return newConn(ctx, s.run, release), nil
}

// socket returns the packet socket of one family. The caller holds the lock.
func (d *Dialer) socket(t layers.EthernetType) (packetSocket, error) {
	if d.closed {
		return nil, net.ErrClosed
	}
	if d.sockets[t] == nil {
		s, err := d.kernel.listen(t, d.deliver)
		if err != nil {
			return nil, fmt.Errorf("open a packet socket: %w", err)
		}
		d.sockets[t] = s
	}
	return d.sockets[t], nil
}

// deliver gives an IP packet to its flow, if it has one with room for it.
func (d *Dialer) deliver(packet []byte) {
	in, from, port := decode(packet)
	d.mu.Lock()
	f := d.flows[from][port]
	d.mu.Unlock()
	if f == nil {
		return
	}
	select {
	case f.inbox <- in:
	default:
	}
}
