package lab

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A Stream is one end of a TCP connection, for a test that holds both. Unlike
// a Conn it sends nothing unasked, not even the keep-alive that would hide a stall.
type Stream struct {
	*net.TCPConn
}

// A TCPOption is set on a socket before it connects or listens.
type TCPOption struct {
	Name, Value int
}

func withTCPOptions(options []TCPOption) func(string, string, syscall.RawConn) error {
	return func(_, _ string, socket syscall.RawConn) error {
		var errs []error
		err := socket.Control(func(fd uintptr) {
			for _, o := range options {
				errs = append(errs, unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, o.Name, o.Value))
			}
		})
		return errors.Join(append(errs, err)...)
	}
}

// WithISN returns the options by which a client chooses its initial sequence number.
func WithISN(isn int) []TCPOption {
	const sendQueue = 2
	return []TCPOption{
		{unix.TCP_REPAIR, unix.TCP_REPAIR_ON},
		{unix.TCP_REPAIR_QUEUE, sendQueue},
		{unix.TCP_QUEUE_SEQ, isn},
		{unix.TCP_REPAIR, unix.TCP_REPAIR_OFF_NO_WP},
	}
}

// TryStream connects from a port, which may be zero. The Stream is closed at the end.
func (h *Host) TryStream(t T, port int, to netip.AddrPort, options ...TCPOption) (s Stream, err error) {
	dialer := net.Dialer{Timeout: Patience, KeepAlive: -1, Control: withTCPOptions(options)}
	if port != 0 {
		dialer.LocalAddr = &net.TCPAddr{Port: port}
	}
	err = h.Do(func() error {
		conn, err := dialer.Dial("tcp", to.String())
		if err == nil {
			s = newStream(t, conn)
		}
		return err
	})
	return s, err
}

// Stream is TryStream from any port, for a connection that must succeed.
func (h *Host) Stream(t T, to netip.AddrPort, options ...TCPOption) Stream {
	t.Helper()
	s, err := h.TryStream(t, 0, to, options...)
	Check(t, err)
	return s
}

func newStream(t T, conn net.Conn) Stream {
	s := Stream{conn.(*net.TCPConn)}
	t.Cleanup(s.Abort) // a close that nobody answers would keep the namespace
	return s
}

// A StreamListener accepts Streams.
type StreamListener struct {
	*net.TCPListener
}

// ListenForStreams listens on a port, in both families.
func (h *Host) ListenForStreams(t T, port uint16, options ...TCPOption) StreamListener {
	t.Helper()
	config := net.ListenConfig{KeepAlive: -1, Control: withTCPOptions(options)}
	config.SetMultipathTCP(false)
	listener := Inside(t, h, func() (net.Listener, error) {
		return config.Listen(context.Background(), "tcp", fmt.Sprint(":", port))
	})
	t.Cleanup(func() { _ = listener.Close() })
	return StreamListener{listener.(*net.TCPListener)}
}

// Next waits for a connection.
func (l StreamListener) Next(t T) Stream {
	t.Helper()
	Check(t, l.SetDeadline(time.Now().Add(Patience)))
	conn, err := l.Accept()
	Check(t, err)
	return newStream(t, conn)
}

// Say writes a few bytes.
func (s Stream) Say(t T, text string) {
	t.Helper()
	Check(t, s.SetWriteDeadline(time.Now().Add(Patience)))
	_, err := io.WriteString(s, text)
	Check(t, err)
}

// Hear reads text, which must come next.
func (s Stream) Hear(t T, text string) {
	t.Helper()
	Check(t, s.receive([]byte(text), Patience))
}

// End waits until nothing more can be read, and returns why: io.EOF after a FIN.
func (s Stream) End() error { return s.receive([]byte("nothing"), Patience) }

// Abort closes with a reset.
func (s Stream) Abort() {
	_ = s.SetLinger(0) // it may be closed already
	_ = s.Close()
}

func (s Stream) receive(want []byte, timeout time.Duration) error {
	if err := s.SetReadDeadline(time.Now().Add(timeout)); err != nil {
		return err
	}
	got := make([]byte, len(want))
	if _, err := io.ReadFull(s, got); err != nil {
		return err
	}
	if !bytes.Equal(got, want) {
		return fmt.Errorf("%s has received other bytes than were sent", s.LocalAddr())
	}
	return nil
}

// Exchange has both ends send about size random bytes at once, and checks what arrives.
func Exchange(t T, a, b Stream, size int) {
	t.Helper()
	const timeout = 3 * Patience // TCP backs off
	results := make(chan error, 4)
	transfer := func(from, to Stream, data []byte) {
		Check(t, from.SetWriteDeadline(time.Now().Add(timeout)))
		go func() {
			_, err := from.Write(data)
			results <- err
		}()
		go func() { results <- to.receive(data, timeout) }()
	}
	transfer(a, b, payload(size))
	transfer(b, a, payload(size+1))
	for range cap(results) {
		Check(t, <-results)
	}
}

// TCPInfo is what the kernel says of one end.
type TCPInfo struct {
	unix.TCPInfo
	SACK, Timestamps, Scales bool
	Scale                    int // of this end's windows
}

// Info reads TCP_INFO.
func (s Stream) Info(t T) TCPInfo {
	t.Helper()
	socket, err := s.SyscallConn()
	Check(t, err)
	var raw *unix.TCPInfo
	Check(t, socket.Control(func(fd uintptr) {
		raw, err = unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO)
	}))
	Check(t, err)
	// The scales are bit fields after the options, for which Go's type has only padding.
	scales := *(*uint8)(unsafe.Add(unsafe.Pointer(&raw.Options), 1))
	return TCPInfo{
		TCPInfo:    *raw,
		Timestamps: raw.Options&1 != 0,
		SACK:       raw.Options&2 != 0,
		Scales:     raw.Options&4 != 0,
		Scale:      int(scales >> 4),
	}
}
