package lab

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/netip"
	"syscall"
	"time"
)

// A Conn is a TCP connection or a UDP flow to some Backend's EchoPort.
type Conn struct {
	net.Conn
	// Backend names who answered, and Seen is the client's address as that one saw it.
	// On UDP, each Echo updates them.
	Backend string
	Seen    netip.AddrPort

	reader *bufio.Reader
	udp    bool
}

// DialContext is that of a net.Dialer inside h. It takes addresses, not names.
func (h *Host) DialContext(ctx context.Context, network, address string) (conn net.Conn, err error) {
	err = h.Do(func() error {
		conn, err = new(net.Dialer).DialContext(ctx, network, address)
		return err
	})
	return conn, err
}

// dialAfresh takes UDP ports in turn. The kernel may give one again at once, and with it comes the old flow and its backend.
func (h *Host) dialAfresh(ctx context.Context, network, address string) (conn net.Conn, err error) {
	const first, ports = 32768, 28000 // within the kernel's own range
	for err = syscall.EADDRINUSE; errors.Is(err, syscall.EADDRINUSE) && ctx.Err() == nil; {
		dialer := net.Dialer{LocalAddr: &net.UDPAddr{Port: first + int(h.udpFlows.Add(1)%ports)}}
		err = h.Do(func() (err error) { conn, err = dialer.DialContext(ctx, network, address); return err })
	}
	return conn, err
}

// HTTP returns a client inside h, which makes a connection for each request.
func (h *Host) HTTP(timeout time.Duration) *http.Client {
	return &http.Client{Timeout: timeout, Transport: &http.Transport{DialContext: h.DialContext, DisableKeepAlives: true}}
}

// TryDial opens a connection on tcp or udp, and waits to hear from a backend.
func (h *Host) TryDial(network string, to netip.AddrPort, timeout time.Duration) (*Conn, error) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	dial := h.DialContext
	if network == "udp" {
		dial = h.dialAfresh
	}
	conn, err := dial(ctx, network, to.String())
	if err != nil {
		return nil, err
	}
	c := &Conn{Conn: conn, reader: bufio.NewReader(conn), udp: network == "udp"}
	if c.udp {
		c.reader = bufio.NewReaderSize(conn, 1<<16) // a read takes a whole datagram
		err = c.TryEcho(1, timeout)
	} else if err = c.SetDeadline(time.Now().Add(timeout)); err == nil {
		err = c.readGreeting()
	}
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return c, nil
}

// TimedOut reports whether err means that nothing came back.
func TimedOut(err error) bool {
	timeout, ok := errors.AsType[net.Error](err)
	return ok && timeout.Timeout()
}

// Dial is TryDial for a connection that must succeed. It stays open until the end.
func (h *Host) Dial(t T, network string, to netip.AddrPort) *Conn {
	t.Helper()
	c, err := h.TryDial(network, to, Patience)
	Check(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return c
}

// Shares makes n short connections, and counts them by backend.
func (h *Host) Shares(t T, network string, to netip.AddrPort, n int) map[string]int {
	t.Helper()
	shares := make(map[string]int)
	for range n {
		c, err := h.TryDial(network, to, Patience)
		Check(t, err)
		shares[c.Backend]++
		Check(t, c.Close())
	}
	return shares
}

func (c *Conn) readGreeting() error {
	var seen string
	_, err := fmt.Fscanln(c.reader, &c.Backend, &seen)
	if err == nil {
		c.Seen, err = netip.ParseAddrPort(seen)
	}
	return err
}

// TryEcho sends size random bytes, and checks that the same come back.
func (c *Conn) TryEcho(size int, timeout time.Duration) error {
	sent, got := make([]byte, size), make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size)}).Read(sent)
	if err := c.SetDeadline(time.Now().Add(timeout)); err != nil {
		return err
	}
	written := make(chan error, 1)
	go func() {
		_, err := c.Write(sent)
		written <- err
	}()

	var err error
	if c.udp {
		err = c.readGreeting()
	}
	if err == nil {
		_, err = io.ReadFull(c.reader, got)
	}
	if err == nil && !bytes.Equal(sent, got) {
		err = errors.New("the echo differs from what was sent")
	}
	return errors.Join(err, <-written)
}

// Echo is TryEcho for an exchange that must succeed.
func (c *Conn) Echo(t T, size int) {
	t.Helper()
	Check(t, c.TryEcho(size, Patience))
}
