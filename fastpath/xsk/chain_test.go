package xsk

import (
	"bytes"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"
)

// plainRing returns a ring in ordinary memory, so that a test can play the kernel.
func plainRing[E entry](size int) ring[E] {
	return ring[E]{entries: make([]E, size), producer: new(atomic.Uint32), consumer: new(atomic.Uint32)}
}

func TestReceiveNeverEndsInsideAChain(t *testing.T) {
	s := &Socket{rx: plainRing[Frame](8)}
	more := Frame{options: unix.XDP_PKT_CONTD}
	arrived := copy(s.rx.entries, []Frame{{}, more, more, {}, more})
	s.rx.producer.Store(uint32(arrived))

	for _, want := range []int{1, 3, 0} {
		if got := s.Receive(make([]Frame, 3)); got != want {
			t.Fatalf("received %d frames, want %d", got, want)
		}
	}
	if released := s.rx.consumer.Load(); released != 4 {
		t.Errorf("%d entries went back to the kernel", released)
	}
}

func TestSendCopyQueuesAWholeChainOrNothing(t *testing.T) {
	u := &UMEM{memory: make([]byte, 8*smallChunk), chunk: smallChunk, chains: true}
	for n := range uint64(8) {
		u.push(n * smallChunk)
	}
	s := &Socket{umem: u, tx: plainRing[Frame](4), transmitFrames: 4}
	packet := bytes.Repeat([]byte("12345"), 1000) // which takes three frames

	for _, want := range []bool{true, false} {
		if sent := s.SendCopy(packet); sent != want {
			t.Fatalf("sent is %v", sent)
		}
	}
	if s.tx.next != 3 || len(u.free) != 5 {
		t.Fatalf("%d frames are queued, and %d free", s.tx.next, len(u.free))
	}
	var queued []byte
	for i, f := range s.tx.entries[:3] {
		queued = append(queued, u.Bytes(f)...)
		if f.More() != (i < 2) {
			t.Errorf("frame %d: more is %v", i, f.More())
		}
	}
	if !bytes.Equal(queued, packet) {
		t.Error("the chain does not hold the packet")
	}
}
