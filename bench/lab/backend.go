package lab

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"sync/atomic"
)

// The ports of a Backend.
const (
	// EchoPort, on TCP and UDP, first says who it is and whom it sees, and then echoes.
	EchoPort = 7000
	// HealthPort answers HTTP with the Backend's status.
	HealthPort = 8080
)

// A Backend is a machine with servers, which run in this process.
type Backend struct {
	Machine
	// Status is what HealthPort answers. A redirect leads to a page that answers 200.
	Status atomic.Int32
	// LastProbe is the latest request to HealthPort.
	LastProbe atomic.Pointer[http.Request]

	listener net.Listener
}

// Serve starts the servers on m.
func Serve(t T, m Machine) *Backend {
	t.Helper()
	b := &Backend{Machine: m}
	b.Status.Store(http.StatusOK)
	b.Listen(t)
	b.serveUDP(t, m.Addrs)

	server := &http.Server{ReadHeaderTimeout: Patience, Handler: http.HandlerFunc(b.answerProbe)}
	listener := m.ListenStream(t, "tcp", fmt.Sprint(":", HealthPort))
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	return b
}

func (b *Backend) answerProbe(w http.ResponseWriter, r *http.Request) {
	b.LastProbe.Store(r)
	if r.URL.Path != "/moved" {
		w.Header().Set("Location", "/moved")
		w.WriteHeader(int(b.Status.Load()))
	}
}

// Listen opens the TCP EchoPort again after StopListening.
func (b *Backend) Listen(t T) {
	t.Helper()
	listener := b.ListenStream(t, "tcp", fmt.Sprint(":", EchoPort))
	b.listener = listener
	// Clients that vanish would keep their connections, and so the namespace, open.
	ctx, cancel := context.WithCancel(context.Background())
	t.Cleanup(cancel)
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go b.echoTCP(ctx, conn)
		}
	}()
}

func (b *Backend) echoTCP(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	defer stop()
	if _, err := fmt.Fprintln(conn, b.Name, conn.RemoteAddr()); err == nil {
		_, _ = io.Copy(conn, conn)
	}
}

// StopListening refuses new TCP connections to EchoPort, and keeps the open ones.
func (b *Backend) StopListening() { _ = b.listener.Close() }

// serveUDP opens a socket for each address, so that answers come from the one that was asked.
func (b *Backend) serveUDP(t T, addrs Addrs) {
	t.Helper()
	for _, addr := range addrs.Both() {
		var conn *net.UDPConn
		Eventually(t, func() error { // an IPv6 address takes a moment to become usable
			return b.Do(func() (err error) {
				conn, err = net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.AddrPortFrom(addr, EchoPort)))
				return err
			})
		})
		t.Cleanup(func() { _ = conn.Close() })
		go b.echoUDP(conn)
	}
}

func (b *Backend) echoUDP(conn *net.UDPConn) {
	buffer := make([]byte, 1<<16)
	for {
		n, from, err := conn.ReadFromUDPAddrPort(buffer)
		if err != nil {
			return
		}
		greeting := fmt.Appendln(nil, b.Name, from)
		_, _ = conn.WriteToUDPAddrPort(append(greeting, buffer[:n]...), from)
	}
}

// AcceptVIP prepares b for DSR: it takes packets for vip, and does not answer ARP or NDP for it.
func (b *Backend) AcceptVIP(t T, vip Addrs) {
	t.Helper()
	b.Sysctl(t, "ipv4/conf/all/arp_ignore=1", "ipv4/conf/all/arp_announce=2")
	b.Sh(t, fmt.Sprintf("ip addr add %s/32 dev lo", vip.V4), fmt.Sprintf("ip addr add %s/128 dev lo", vip.V6))
	b.serveUDP(t, vip)
}
