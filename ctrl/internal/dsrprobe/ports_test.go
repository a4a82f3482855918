package dsrprobe

import (
	"errors"
	"net"
	"net/netip"
	"syscall"
	"testing"

	"github.com/google/gopacket/layers"
)

func TestEachDestinationHasTheWholeBlockOfPorts(t *testing.T) {
	withBackend(t, func(t *testing.T, b *backend) {
		register := func(to netip.AddrPort) (*flow, error) {
			f := &flow{Path: path4, protocol: layers.IPProtocolTCP, to: to}
			return f, b.dialer.register(f)
		}
		flows := make(map[uint16]*flow)
		for range Ports {
			f, err := register(vip4)
			if err != nil || !UsesPort(f.port) || flows[f.port] != nil {
				t.Fatalf("flow %d has port %d: %v", len(flows), f.port, err)
			}
			flows[f.port] = f
		}
		if _, err := register(vip4); !errors.Is(err, syscall.EADDRINUSE) {
			t.Fatalf("one flow too many: %v", err)
		}

		other, err := register(netip.AddrPortFrom(vip4.Addr(), 443))
		if err != nil {
			t.Fatal(err)
		}
		for _, f := range flows {
			b.dialer.unregister(f)
		}
		if len(b.held) != 1 || !b.held[other.heldPort()] {
			t.Errorf("%d ports are held for one flow", len(b.held))
		}
		b.dialer.unregister(other)
	})
}

func TestAPortThatAnotherProgramHasIsPassedOver(t *testing.T) {
	withBackend(t, func(t *testing.T, b *backend) {
		const free = firstPort + 100
		b.refuse = func(p heldPort) error {
			if p.addr.Port() != free {
				return syscall.EADDRINUSE
			}
			return nil
		}
		b.halfOpen(path4, vip4)
		if syn := b.expect("SYN"); syn.SrcPort != free {
			t.Errorf("it uses port %d", syn.SrcPort)
		}
	})
}

func TestAProbeFailsWithoutASocket(t *testing.T) {
	withBackend(t, func(t *testing.T, b *backend) {
		b.refuse = func(heldPort) error { return syscall.EMFILE }
		if err := <-b.halfOpen(path4, vip4); !errors.Is(err, syscall.EMFILE) {
			t.Errorf("without descriptors: %v", err)
		}
		b.dialer.Close()
		if err := <-b.halfOpen(path4, vip4); !errors.Is(err, net.ErrClosed) {
			t.Errorf("after Close: %v", err)
		}
	})
}
