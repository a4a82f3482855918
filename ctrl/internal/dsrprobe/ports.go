package dsrprobe

import (
	"errors"
	"io"
	"net/netip"

	"github.com/google/gopacket/layers"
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

// A destination has the whole block to itself. All its backends answer from the same address, so our
// port tells them apart.
type destination struct {
	addr     netip.AddrPort
	protocol layers.IPProtocol
}

// A heldPort is a local port that flows use.
type heldPort struct {
	addr     netip.AddrPort
	protocol layers.IPProtocol
}

// A holder is the socket on a heldPort, which flows to different destinations share.
type holder struct {
	socket io.Closer
	flows  int
}

func (f *flow) destination() destination { return destination{f.to, f.protocol} }

func (f *flow) heldPort() heldPort {
	return heldPort{netip.AddrPortFrom(f.Source, f.port), f.protocol}
}

// register gives f a socket and a port, until unregister is called.
func (d *Dialer) register(f *flow) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	s, err := d.socket(etherTypeOf(f.to.Addr()))
	if err != nil {
		return err
	}
	f.socket = s
	if err := d.takePort(f); err != nil {
		return err
	}
	if d.flows[f.destination()] == nil {
		d.flows[f.destination()] = make(map[uint16]*flow)
	}
	d.flows[f.destination()][f.port] = f
	return nil
}

func (d *Dialer) takePort(f *flow) error {
	taken := d.flows[f.destination()]
	for range Ports {
		d.nextPort++
		f.port = firstPort + d.nextPort%Ports
		if taken[f.port] != nil {
			continue
		}
		if h := d.holders[f.heldPort()]; h != nil {
			h.flows++
			return nil
		}
		c, err := d.kernel.hold(f.heldPort())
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
