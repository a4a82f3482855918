package flow

import (
	"math/bits"
	"math/rand/v2"
	"sync/atomic"
)

// Revocable is a kind of assured flow that can give up its slot, and perhaps lose nothing.
type Revocable uint8

// The kinds, in the order in which they give way, and their number.
const (
	Cached    Revocable = iota // without NAT: the hash may find its backend again
	Datagrams                  // under NAT and without a handshake: its client's next packet begins another
	RevocableKinds
)

// A slotSet is a bitmap that knows whether it is empty.
type slotSet struct {
	bitmap
	size atomic.Int64
}

func (s *slotSet) put(n uint32, member bool) {
	if changed := s.set(n, member); !changed {
		return
	}
	if member {
		s.size.Add(1)
	} else {
		s.size.Add(-1)
	}
}

// mark brings the hints about slot n up to date with its status.
func (s *space) mark(n uint32, status Status) {
	state, translates := status.State(), status.Action().Translates()
	s.assured.set(n, state.Assured())
	s.revocable[Cached].put(n, state.Assured() && !translates)
	s.revocable[Datagrams].put(n, (state == Answered || state == Streaming) && translates)
}

// Sample fills f with a flow of one kind, at random, as its client's side sees it. It returns false if it finds none.
func (t *Table) Sample(kind Revocable, f *Flow) bool {
	set := &t.space.revocable[kind]
	if set.size.Load() <= 0 {
		return false
	}
	random := rand.Uint64()
	word := int(random >> 32 * uint64(len(set.bitmap)) >> 32)
	for range set.bitmap {
		if members := set.bitmap[word].Load(); members != 0 {
			turn := int(random % 64)
			bit := (bits.TrailingZeros64(bits.RotateLeft64(members, -turn)) + turn) % 64
			return t.readRevocable(uint32(word*64+bit), kind, f)
		}
		word++
		if word == len(set.bitmap) {
			word = 0
		}
	}
	return false
}

// readRevocable checks the hint, which two racing Writers may have left wrong.
func (t *Table) readRevocable(n uint32, kind Revocable, f *Flow) bool {
	s := &t.slots[n]
	live := s.read(entryOf(n, Client), control(s.control.Load()), f)
	status := f.Status()
	if !live || !status.State().Assured() {
		return false
	}
	if kind == Cached {
		return !status.Action().Translates()
	}
	return status.Action().Translates() && !f.Other.HasHandshake()
}

// Revoke is Remove for an eviction. It has w's next flow take the slot, and so spare the flows that are not assured.
func (w *Writer) Revoke(f *Flow) bool {
	if removed := w.Remove(f, Evicted); !removed {
		return false
	}
	n := f.entry.slot()
	w.run = run{hand: w.space.hand.Load(), word: int(n / 64), left: 1 << (n % 64)}
	return true
}
