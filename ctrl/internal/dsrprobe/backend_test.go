package dsrprobe

import (
	"context"
	"io"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"
	"golang.org/x/net/bpf"
)

var (
	vip4  = netip.MustParseAddrPort("192.0.2.100:80")
	vip6  = netip.MustParseAddrPort("[2001:db8::100]:80")
	path4 = Path{Ifindex: 2, MAC: [6]byte{2, 5: 11}, Source: netip.MustParseAddr("192.0.2.2")}
	path6 = Path{Ifindex: 2, MAC: [6]byte{2, 5: 11}, Source: netip.MustParseAddr("2001:db8::2")}
)

// A backend stands in for a Dialer's kernel, and lets a test read each packet and answer it.
// Answers pass through the real socket filter.
type backend struct {
	t       *testing.T
	dialer  *Dialer
	deliver func([]byte)
	sent    chan sentPacket

	mu     sync.Mutex
	held   map[heldPort]bool
	refuse func(heldPort) error
}

type sentPacket struct {
	gopacket.Packet
	path Path
}

// withBackend runs a test on the clock of synctest, and requires that it leaves no port held.
func withBackend(t *testing.T, test func(t *testing.T, b *backend)) {
	synctest.Test(t, func(t *testing.T) {
		b := &backend{t: t, sent: make(chan sentPacket, 64), held: make(map[heldPort]bool)}
		b.dialer = newDialer(b)
		t.Cleanup(func() {
			synctest.Wait()
			if len(b.held) > 0 || len(b.dialer.flows) > 0 {
				t.Errorf("%d ports and %d destinations are left", len(b.held), len(b.dialer.flows))
			}
		})
		test(t, b)
	})
}

func (b *backend) listen(_ layers.EthernetType, deliver func([]byte)) (packetSocket, error) {
	b.deliver = deliver
	return b, nil
}

func (b *backend) hold(p heldPort) (io.Closer, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.held[p] {
		return nil, syscall.EADDRINUSE
	}
	if b.refuse != nil {
		if err := b.refuse(p); err != nil {
			return nil, err
		}
	}
	b.held[p] = true
	return boundPort{b, p}, nil
}

type boundPort struct {
	backend *backend
	port    heldPort
}

func (p boundPort) Close() error {
	p.backend.mu.Lock()
	defer p.backend.mu.Unlock()
	delete(p.backend.held, p.port)
	return nil
}

func (b *backend) send(_ context.Context, packet []byte, t layers.EthernetType, path Path) {
	b.sent <- sentPacket{gopacket.NewPacket(packet, t, gopacket.Default), path}
}

func (b *backend) close() {}

// next waits for a packet.
func (b *backend) next() sentPacket {
	b.t.Helper()
	select {
	case p := <-b.sent:
		return p
	case <-time.After(time.Minute):
		b.t.Fatal("no packet is sent")
		return sentPacket{}
	}
}

func (b *backend) expectNothing() {
	b.t.Helper()
	synctest.Wait()
	if len(b.sent) > 0 {
		b.t.Fatalf("it has sent %v", <-b.sent)
	}
}

// expect waits for a segment, which must have these flags.
func (b *backend) expect(flags string) *layers.TCP {
	b.t.Helper()
	tcp := b.next().Layer(layers.LayerTypeTCP).(*layers.TCP)
	var got []string
	for flag, set := range map[string]bool{"ACK": tcp.ACK, "FIN": tcp.FIN, "PSH": tcp.PSH, "RST": tcp.RST, "SYN": tcp.SYN} {
		if set {
			got = append(got, flag)
		}
	}
	slices.Sort(got)
	if strings.Join(got, " ") != flags {
		b.t.Fatalf("it has sent %v, want %s", got, flags)
	}
	return tcp
}

// inject gives the Dialer a packet, if its socket's filter would, and waits until that has had its effect.
func (b *backend) inject(from, to netip.Addr, protocol layers.IPProtocol, rest ...gopacket.SerializableLayer) {
	b.t.Helper()
	buffer := gopacket.NewSerializeBuffer()
	stack := append([]gopacket.SerializableLayer{ipHeader(from, to, protocol, 64)}, rest...)
	if err := gopacket.SerializeLayers(buffer, gopacket.SerializeOptions{FixLengths: true}, stack...); err != nil {
		b.t.Fatal(err)
	}
	vm, err := bpf.NewVM(filter(etherTypeOf(to)))
	if err != nil {
		b.t.Fatal(err)
	}
	if n, _ := vm.Run(buffer.Bytes()); n > 0 {
		b.deliver(buffer.Bytes())
	}
	synctest.Wait()
}

// answer sends a segment from vip4 to the port that syn came from.
func (b *backend) answer(syn *layers.TCP, tcp layers.TCP, payload string) {
	b.t.Helper()
	tcp.SrcPort, tcp.DstPort = syn.DstPort, syn.SrcPort
	b.inject(vip4.Addr(), path4.Source, layers.IPProtocolTCP, &tcp, gopacket.Payload(payload))
}

// icmp answers a packet with an ICMP error, which comes from a router.
func (b *backend) icmp(p sentPacket, kind uint8) {
	b.t.Helper()
	message := gopacket.Payload(append([]byte{kind, 7: 0}, p.Data()...))
	if p.path.Source.Is4() {
		b.inject(netip.MustParseAddr("192.0.2.1"), p.path.Source, layers.IPProtocolICMPv4, message)
	} else {
		b.inject(netip.MustParseAddr("2001:db8::1"), p.path.Source, layers.IPProtocolICMPv6, message)
	}
}

// halfOpen starts a probe with a timeout of two seconds.
func (b *backend) halfOpen(path Path, to netip.AddrPort) <-chan error {
	result := make(chan error, 1)
	go func() {
		ctx, cancel := context.WithTimeout(b.t.Context(), 2*time.Second)
		defer cancel()
		result <- b.dialer.HalfOpen(ctx, path, to)
	}()
	return result
}

func (b *backend) dialUDP(path Path, to netip.AddrPort) net.Conn {
	b.t.Helper()
	conn, err := b.dialer.Dial(b.t.Context(), path, "udp", to)
	if err != nil {
		b.t.Fatal(err)
	}
	return conn
}
