// Package flow is the table of connections that all workers share, and that XDP
// reads through bpf/table.h. It knows nothing of VIPs or of how a backend is chosen.
//
// A flow is one slot, which holds the tuples of both directions. An index leads
// from either tuple to the slot. Readers take no lock: they check the slot's
// sequence number before and after reading it. A live slot changes only by
// single words, so a reader never waits for a writer.
package flow

import (
	"sync/atomic"
	"time"
)

// Version numbers the layout in this file, the states, the hash, the clock and the names.
// A pinned table is a stored format: OpenLegacy must read every version that was released.
const Version = 2

// The size in bytes of one element of each array.
const (
	HeaderSize    = 128
	BucketSize    = 64
	SlotSize      = 128
	ExtensionSize = 48
	TargetSize    = 16
	NameSize      = 8
)

// MaxFlows is the most slots that an index entry can name.
const MaxFlows = 1 << (tagShift - 1)

// Memory is where a Table lives: aligned to cache lines, with as many buckets and extensions as
// slots, and as many names as targets.
type Memory struct {
	Header, Index, Slots, Extensions, Targets, Names []byte
}

type header struct {
	headerStart
	cookies cookies
	_       [5]uint64
}

// headerStart is the same in every version.
type headerStart struct {
	version uint32
	slots   uint32
	key     [5]uint64
	links   uint64
	_       uint64
}

// A bucket is one cache line of the index. A full table puts two entries in the
// average bucket, and fills one bucket in two billion, so none overflows into another.
type bucket [bucketEntries]atomic.Uint32

const bucketEntries = 16

// An entry of the index is seven bits of the tuple's hash, the last always set, then
// the slot's number, then the Side. Zero is empty.
type entry uint32

const tagShift = 25

// entryOf returns an entry without a tag, which is enough to read the slot.
func entryOf(slot uint32, side Side) entry { return entry(slot)<<1 | entry(side) }

func (e entry) tag() entry   { return e >> tagShift }
func (e entry) slot() uint32 { return uint32(e) & (1<<tagShift - 1) >> 1 }
func (e entry) side() Side   { return Side(e & 1) }

// A slot's first cache line is all that an IPv4 datagram needs. TCP segments write to the second.
//
// The words that are not atomic types are written plainly by the slot's owner,
// before control publishes them, and are read with atomic loads.
type slot struct {
	control  atomic.Uint64
	target   uint64
	back     uint64
	seen     uint32
	claimed  uint32                          // the sequence number for which the index entries were made
	head     [2]struct{ addrs, meta uint64 } // by Side
	tail     [2][3]uint64                    // the rest of the IPv6 addresses
	progress [2]uint64                       // its Numbers
}

// An extension is the part of a slot that the packets of most established flows do not need.
type extension struct {
	entry   [2]uint32 // where the index points at the slot; only NAT flows use the second
	owner   uint32
	synced  uint32 // seen, as the peers know it
	shift   atomic.Uint64
	doubted [2]atomic.Uint64 // by Side
	_       uint64           // free; a flow that needs it must write it before its status says so
}

// A control word is a sequence number of 16 bits, which advances when the slot's
// flow ends, over a Status.
type control uint64

const sequenceShift = 48

func (c control) sequence() uint32        { return uint32(c >> sequenceShift) }
func (c control) status() Status          { return Status(c & (1<<sequenceShift - 1)) }
func (c control) with(s Status) control   { return c>>sequenceShift<<sequenceShift | control(s) }
func (c control) ended() control          { return (c>>sequenceShift + 1) << sequenceShift }
func (c control) sameFlow(d control) bool { return (c^d)>>sequenceShift == 0 }

// A target is what many flows have in common.
type target struct {
	status    atomic.Uint64 // the generation in the high half, Health in the low
	adjacency atomic.Uint64
}

// A Tick is CLOCK_MONOTONIC in units of about 17 ms: coarse enough that a busy
// flow's slot is seldom written. It wraps, so compare ticks by their difference.
type Tick uint32

const tickShift = 24

// TickOf converts a reading of CLOCK_MONOTONIC.
func TickOf(now time.Duration) Tick { return Tick(now >> tickShift) }

// Sub returns the time from u to t.
func (t Tick) Sub(u Tick) time.Duration { return time.Duration(int32(t-u)) << tickShift }
