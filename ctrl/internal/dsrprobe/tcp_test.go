package dsrprobe

import (
	"context"
	"errors"
	"io"
	"math"
	"net"
	"syscall"
	"testing"
	"time"

	"github.com/google/gopacket/layers"
)

func TestAHalfOpenProbeAnswersASYNACKWithAReset(t *testing.T) {
	withBackend(t, func(t *testing.T, b *backend) {
		result := b.halfOpen(path4, vip4)
		syn := b.expect("SYN")
		b.answer(syn, layers.TCP{SYN: true, ACK: true, Ack: syn.Seq + 1}, "")
		if err := <-result; err != nil {
			t.Fatal(err)
		}
		if reset := b.expect("RST"); reset.Seq != syn.Seq+1 {
			t.Errorf("the reset has sequence number %d after a SYN with %d", reset.Seq, syn.Seq)
		}
		b.expectNothing()
	})
}

func TestASYNIsRetransmittedWithBackoffUntilTheTimeout(t *testing.T) {
	withBackend(t, func(t *testing.T, b *backend) {
		began := time.Now()
		result := b.halfOpen(path4, vip4)
		first := b.expect("SYN")
		for _, ms := range []time.Duration{250, 750, 1750} {
			again := b.expect("SYN")
			if time.Since(began) != ms*time.Millisecond || again.Seq != first.Seq {
				t.Fatalf("SYN %d follows %d after %v", again.Seq, first.Seq, time.Since(began))
			}
		}
		if err := <-result; !errors.Is(err, context.DeadlineExceeded) {
			t.Fatal(err)
		}
		b.expectNothing()
	})
}

func TestOnlyAResetThatAcknowledgesTheSYNRefusesIt(t *testing.T) {
	withBackend(t, func(t *testing.T, b *backend) {
		result := b.halfOpen(path4, vip4)
		syn := b.expect("SYN")
		b.answer(syn, layers.TCP{RST: true, ACK: true, Ack: syn.Seq + 2}, "")
		b.expectNothing()
		if len(result) > 0 {
			t.Fatalf("a stray reset gives %v", <-result)
		}
		b.answer(syn, layers.TCP{RST: true, ACK: true, Ack: syn.Seq + 1}, "")
		if err := <-result; !errors.Is(err, syscall.ECONNREFUSED) {
			t.Fatal(err)
		}
	})
}

func TestAnEarlierConnectionThatTheBackendRemembersIsReset(t *testing.T) {
	withBackend(t, func(t *testing.T, b *backend) {
		result := b.halfOpen(path4, vip4)
		syn := b.expect("SYN")
		b.answer(syn, layers.TCP{ACK: true, Ack: syn.Seq + 5000}, "")
		if reset := b.expect("RST"); reset.Seq != syn.Seq+5000 {
			t.Errorf("the reset has sequence number %d, want %d", reset.Seq, syn.Seq+5000)
		}
		b.answer(b.expect("SYN"), layers.TCP{SYN: true, ACK: true, Ack: syn.Seq + 1}, "")
		if err := <-result; err != nil {
			t.Fatal(err)
		}
	})
}

func TestAnICMPErrorForASYNMeansUnreachable(t *testing.T) {
	withBackend(t, func(t *testing.T, b *backend) {
		result := b.halfOpen(path4, vip4)
		b.icmp(b.next(), layers.ICMPv4TypeDestinationUnreachable)
		if err := <-result; !errors.Is(err, syscall.EHOSTUNREACH) {
			t.Fatal(err)
		}
	})
}

// The backend's first byte has this sequence number, so that the next few wrap around.
var firstByte uint32 = math.MaxUint32 - 1

// connect completes a handshake. The connection has ten seconds.
func (b *backend) connect() (conn net.Conn, syn *layers.TCP) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.t.Context(), 10*time.Second)
	b.t.Cleanup(cancel)
	result := make(chan error)
	go func() {
		var err error
		conn, err = b.dialer.Dial(ctx, path4, "tcp", vip4)
		result <- err
	}()
	syn = b.expect("SYN")
	b.answer(syn, layers.TCP{SYN: true, ACK: true, Seq: firstByte - 1, Ack: syn.Seq + 1}, "")
	if err := <-result; err != nil {
		b.t.Fatal(err)
	}
	if ack := b.expect("ACK"); ack.Seq != syn.Seq+1 || ack.Ack != firstByte {
		b.t.Fatalf("the handshake ends with %+v", ack)
	}
	return conn, syn
}

func TestEachSegmentIsRetransmittedUntilItIsAcknowledged(t *testing.T) {
	withBackend(t, func(t *testing.T, b *backend) {
		conn, syn := b.connect()
		go func() { _, _ = conn.Write(make([]byte, maxPayload+7)) }()
		seq := syn.Seq + 1
		for _, size := range []int{maxPayload, 7} {
			for range 2 {
				if got := b.expect("ACK PSH"); got.Seq != seq || len(got.Payload) != size {
					t.Fatalf("%d bytes at %d, want %d at %d", len(got.Payload), got.Seq, size, seq)
				}
				b.answer(syn, layers.TCP{ACK: true, Seq: firstByte, Ack: seq}, "")
			}
			seq += uint32(size)
			b.answer(syn, layers.TCP{ACK: true, Seq: firstByte, Ack: seq}, "")
		}
		time.Sleep(time.Second)
		b.expectNothing()

		_ = conn.Close()
		if reset := b.expect("ACK RST"); reset.Seq != seq {
			t.Errorf("the reset has sequence number %d, want %d", reset.Seq, seq)
		}
	})
}

func TestDataIsReadOnceAndInOrder(t *testing.T) {
	withBackend(t, func(t *testing.T, b *backend) {
		conn, syn := b.connect()
		for _, step := range []struct {
			offset       uint32
			data         string
			fin          bool
			acknowledged uint32
		}{
			{0, "abc", false, 3},
			{0, "abc", false, 3}, // a duplicate
			{5, "fg", true, 3},   // after a gap
			{1, "bcde", false, 5},
		} {
			b.answer(syn, layers.TCP{Seq: firstByte + step.offset, FIN: step.fin}, step.data)
			if got := b.expect("ACK").Ack - firstByte; got != step.acknowledged {
				t.Fatalf("%+v: %d bytes are acknowledged", step, got)
			}
		}
		b.answer(syn, layers.TCP{Seq: firstByte + 5, FIN: true}, "fg")
		if got, err := io.ReadAll(conn); err != nil || string(got) != "abcdefg" {
			t.Errorf("read %q: %v", got, err)
		}
		b.expect("ACK RST")
	})
}

func TestAReadFailsAsOnASocket(t *testing.T) {
	for _, want := range []error{syscall.ECONNRESET, syscall.ETIMEDOUT} {
		withBackend(t, func(t *testing.T, b *backend) {
			conn, syn := b.connect()
			if errors.Is(want, syscall.ECONNRESET) {
				b.answer(syn, layers.TCP{Seq: firstByte, RST: true}, "")
			}
			if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, want) {
				t.Errorf("got %v, want %v", err, want)
			}
		})
	}
}
