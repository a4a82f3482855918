// Package fragment tells each fragment what the first of its datagram said, and
// holds those that come before that one. It reassembles nothing, and knows nothing of flows.
//
// All workers share a Store, since fragments may arrive on any queue. It is the
// one place where a worker takes a lock, and only fragments come here.
package fragment

import (
	"hash/maphash"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-lb/weir/fastpath/internal/mapped"
	"github.com/weir-lb/weir/fastpath/internal/packet"
)

const (
	// Lifetime is how long a datagram may take to arrive. bpf/steer.h has it too.
	Lifetime = 2 * time.Second

	shards = 16
	sets   = 128
	ways   = 4

	maxHeld = 256 // of one datagram; the longest has 120 fragments at an MTU of 576
)

// A Store forgets the oldest first, when it is short of room.
type Store struct {
	seed   maphash.Seed
	shards []shard
	ids    atomic.Uint64
	lost   atomic.Uint64
}

type shard struct {
	sync.Mutex
	sets [sets][ways]datagram
	ring ring
}

type datagram struct {
	key          packet.Tuple // zero in a free place
	began        time.Duration
	verdict      Verdict // zero until the first fragment has come
	passed, size int     // bytes; the size is known from the last fragment
	held         chain
}

// A Verdict is what all the fragments of a datagram have in common.
type Verdict struct {
	// Meta is that of the first one's Tuple.
	Meta uint64
	// ID is one that no other recent datagram has, whatever its addresses become.
	ID uint32
}

// New returns a Store of about 9 MiB, which costs memory only once it is used.
func New() (*Store, error) {
	s := &Store{seed: maphash.MakeSeed()}
	memory, err := mapped.New[shard](s, shards)
	if err != nil {
		return nil, err
	}
	s.shards = memory
	return s, nil
}

// lock returns key's datagram, which is new if there was none, and its locked shard.
func (s *Store) lock(key packet.Tuple, now time.Duration) (*shard, *datagram) {
	h := maphash.Comparable(s.seed, key)
	shard := &s.shards[h%shards]
	shard.Lock()
	set := &shard.sets[h/shards%sets]
	d := &set[0]
	for i := range set {
		if set[i].key == key {
			d = &set[i]
			break
		}
		if set[i].began < d.began {
			d = &set[i]
		}
	}
	if d.key != key || now-d.began > Lifetime {
		s.forget(d)
		d.key = key
		d.began = now
	}
	return shard, d
}

func (s *Store) forget(d *datagram) {
	if d.held.n > 0 {
		s.lost.Add(uint64(d.held.n))
	}
	*d = datagram{}
}

// pass counts a fragment, and frees the datagram's id once all have passed.
func (d *datagram) pass(piece packet.Piece) Verdict {
	verdict := d.verdict
	d.passed += piece.Len
	if piece.Last {
		d.size = piece.Offset + piece.Len
	}
	if d.passed == d.size {
		*d = datagram{}
	}
	return verdict
}

// First records a first fragment, and hands over the fragments that were waiting for it.
func (s *Store) First(p *packet.Packet, now time.Duration) (Verdict, Held) {
	piece := p.Piece()
	shard, d := s.lock(piece.Datagram, now)
	defer shard.Unlock()
	if d.verdict.Meta == p.Tuple.Meta { // a duplicate
		return d.verdict, Held{}
	}
	held := Held{shard, d.held}
	*d = datagram{key: d.key, began: now, verdict: Verdict{p.Tuple.Meta, s.NewID()}}
	return d.pass(piece), held
}

// Fate is what became of a later fragment.
type Fate uint8

// The fates of a later fragment.
const (
	Known   Fate = iota // its Verdict is valid
	Waiting             // a copy is held
	Refused             // its datagram has too many
)

// Later looks up a fragment that is not the first. The link comes back with a copy that is held.
func (s *Store) Later(p *packet.Packet, link uint8, now time.Duration) (Verdict, Fate) {
	piece := p.Piece()
	shard, d := s.lock(piece.Datagram, now)
	defer shard.Unlock()
	switch {
	case d.verdict.Meta != 0:
		return d.pass(piece), Known
	case d.held.n == maxHeld:
		return Verdict{}, Refused
	}
	shard.ring.push(&d.held, p.Frame[:packet.EthernetLen+p.Len()], link)
	return Verdict{}, Waiting
}

// Held is the fragments that First has handed over.
type Held struct {
	shard *shard
	chain chain
}

// Take appends the next of them to buffer. It returns nil if none is left.
func (s *Store) Take(h *Held, buffer []byte) (frame []byte, link uint8) {
	if h.chain.n == 0 {
		return nil, 0
	}
	h.shard.Lock()
	defer h.shard.Unlock()
	frame, link = h.shard.ring.pop(&h.chain)
	if frame == nil {
		s.lost.Add(uint64(h.chain.n))
		h.chain = chain{}
		return nil, 0
	}
	return append(buffer, frame...), link
}

// Sweep forgets the datagrams that have outlived their time.
func (s *Store) Sweep(now time.Duration) {
	for i := range s.shards {
		shard := &s.shards[i]
		if !shard.ring.used.Load() {
			continue
		}
		shard.Lock()
		for set := range shard.sets {
			for way := range ways {
				if d := &shard.sets[set][way]; d.held.n > 0 && now-d.began > Lifetime {
					s.forget(d)
				}
			}
		}
		shard.Unlock()
	}
}

// Lost counts the fragments that were held, and then dropped for their age or for room.
func (s *Store) Lost() uint64 { return s.lost.Load() }
