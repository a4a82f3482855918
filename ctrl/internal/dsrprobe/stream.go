package dsrprobe

import (
	"context"
	"math/rand/v2"
	"syscall"
	"time"

	"github.com/google/gopacket/layers"
)

const (
	// Within IPv6's least MTU, even inside a tunnel, and the longest datagram that a probe sends.
	maxPayload = 1100
	retryEvery = 250 * time.Millisecond
)

// A stream has one segment in flight, takes segments only in order, and ends with a reset.
type stream struct {
	*flow
	next     uint32 // the first sequence number that is not acknowledged
	inFlight []byte
	expected uint32
}

func (s *stream) segment(ctx context.Context, tcp layers.TCP, payload []byte) {
	tcp.SrcPort, tcp.DstPort, tcp.Ack, tcp.Window = layers.TCPPort(s.port), layers.TCPPort(s.to.Port()), s.expected, 1<<16-1
	s.send(ctx, &tcp, payload)
}

// connect waits for a SYN-ACK, and leaves it unanswered.
func (s *stream) connect(ctx context.Context) error {
	s.next = rand.Uint32()
	mss := layers.TCPOption{OptionType: layers.TCPOptionKindMSS, OptionData: []byte{maxPayload >> 8, maxPayload & 0xff}}
	for retry, pause := time.After(0), retryEvery; ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-retry:
			s.segment(ctx, layers.TCP{Seq: s.next - 1, SYN: true, Options: []layers.TCPOption{mss}}, nil)
			retry = time.After(pause)
			pause *= 2 // thousands of backends may be silent
		case a := <-s.arrivals:
			switch ours := a.tcp.ACK && a.tcp.Ack == s.next; {
			case a.refused:
				return syscall.EHOSTUNREACH
			case ours && a.tcp.RST:
				return syscall.ECONNREFUSED
			case ours && a.tcp.SYN:
				s.expected = a.tcp.Seq + 1
				return nil
			case a.tcp.ACK && !a.tcp.RST: // the backend remembers an earlier connection from this port
				s.segment(ctx, layers.TCP{Seq: a.tcp.Ack, RST: true}, nil)
			}
		}
	}
}

func (s *stream) unsent() uint32 { return s.next + uint32(len(s.inFlight)) }

func (s *stream) acknowledge(ctx context.Context) {
	s.segment(ctx, layers.TCP{Seq: s.unsent(), ACK: true}, nil)
}

// carry returns zero once the backend has sent all that it will.
func (s *stream) carry(ctx context.Context, writes <-chan []byte, reads chan<- []byte) syscall.Errno {
	defer func() { s.segment(context.WithoutCancel(ctx), layers.TCP{Seq: s.unsent(), RST: true, ACK: true}, nil) }()
	var retry <-chan time.Time
	for {
		turn := writes
		if len(s.inFlight) > 0 {
			turn = nil
		}
		select {
		case <-ctx.Done():
			return syscall.ETIMEDOUT
		case s.inFlight = <-turn:
			retry = time.After(0)
		case <-retry:
			s.segment(ctx, layers.TCP{Seq: s.next, ACK: true, PSH: true}, s.inFlight)
			retry = time.After(retryEvery)
		case a := <-s.arrivals:
			if a.tcp.RST {
				return syscall.ECONNRESET
			}
			if a.tcp.ACK && a.tcp.Ack == s.unsent() {
				s.next, s.inFlight, retry = a.tcp.Ack, nil, nil
			}
			if old := s.expected - a.tcp.Seq; old < uint32(len(a.payload)) && offer(reads, a.payload[old:]) {
				s.expected += uint32(len(a.payload)) - old
			}
			if a.tcp.FIN && a.tcp.Seq+uint32(len(a.payload)) == s.expected {
				return 0
			}
			if len(a.payload) > 0 || a.tcp.SYN {
				s.acknowledge(ctx)
			}
		}
	}
}
