package dsrprobe

import (
	"errors"
	"net/netip"

	"github.com/google/gopacket/layers"
	"github.com/mdlayher/socket"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// Flows take their ports from one block, so that a fixed filter finds their answers.
const (
	firstPort = 0xd000
	// Ports is the size of that block, and so the most flows that one port of a VIP can have at once.
	Ports = 0x1000
)

// UsesPort reports whether probes may come from a port.
func UsesPort(port uint16) bool { return port >= firstPort && port < firstPort+Ports }

// A destination has the whole block to itself. All its backends answer from the same address, so our port tells them apart.
type destination struct {
	addr     netip.AddrPort
	protocol layers.IPProtocol
}

// A heldPort is one of this machine's.
type heldPort struct {
	addr     netip.AddrPort
	protocol layers.IPProtocol
}

// A holder is the socket on a heldPort, which flows to different destinations share.
type holder struct {
	socket *socket.Conn
	flows  int
}

func (f *flow) destination() destination { return destination{f.to, f.protocol} }

func (f *flow) heldPort() heldPort { return heldPort{netip.AddrPortFrom(f.Source, f.port), f.protocol} }

// register gives f a port, until release is called.
func (d *Dialer) register(f *flow) (release func(), err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	f.socket, err = d.listen(etherTypeOf(f.to.Addr()))
	if err != nil {
		return nil, err
	}
	if err := d.takePort(f); err != nil {
		return nil, err
	}
	if d.flows[f.destination()] == nil {
		d.flows[f.destination()] = make(map[uint16]*flow)
	}
	d.flows[f.destination()][f.port] = f
	return func() { d.unregister(f) }, nil
}

func (d *Dialer) takePort(f *flow) error {
	taken := d.flows[f.destination()]
	for range Ports {
		d.turn++
		f.port = firstPort + d.turn%Ports
		if taken[f.port] != nil {
			continue
		}
		if h := d.holders[f.heldPort()]; h != nil {
			h.flows++
			return nil
		}
		c, err := hold(f.heldPort())
		if err == nil {
			d.holders[f.heldPort()] = &holder{socket: c, flows: 1}
		}
		if !errors.Is(err, unix.EADDRINUSE) {
			return err
		}
	}
	return unix.EADDRINUSE
}

func (d *Dialer) unregister(f *flow) {
	d.mu.Lock()
	defer d.mu.Unlock()
	flows := d.flows[f.destination()]
	delete(flows, f.port)
	if len(flows) == 0 {
		delete(d.flows, f.destination())
	}
	h := d.holders[f.heldPort()]
	h.flows--
	if h.flows == 0 {
		delete(d.holders, f.heldPort())
		_ = h.socket.Close() // nothing was written
	}
}

// hold binds a port with a socket that drops everything, so that the kernel neither uses it nor refuses the answers.
func hold(p heldPort) (*socket.Conn, error) {
	family, kind, source := unix.AF_INET6, unix.SOCK_STREAM, p.addr.Addr()
	addr := unix.Sockaddr(&unix.SockaddrInet6{Addr: source.As16(), Port: int(p.addr.Port())})
	if source.Is4() {
		family, addr = unix.AF_INET, &unix.SockaddrInet4{Addr: source.As4(), Port: int(p.addr.Port())}
	}
	if p.protocol == layers.IPProtocolUDP {
		kind = unix.SOCK_DGRAM
	}
	c, err := open(family, kind, []bpf.Instruction{bpf.RetConstant{}}, addr)
	if err == nil && kind == unix.SOCK_STREAM {
		err = c.Listen(1)
		if err != nil {
			_ = c.Close()
		}
	}
	return c, err
}
