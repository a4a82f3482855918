package fragment

import (
	"encoding/binary"
	"sync/atomic"
)

const ringSize = 512 << 10

// A ring holds frames until newer ones overwrite them. Each record is the
// position of the one before it in its chain (8), its length (2), its link (1), and the frame.
type ring struct {
	used  atomic.Bool
	next  uint64 // counts bytes, and never wraps
	bytes [ringSize]byte
}

const recordHeader = 11

// A chain is the records of one datagram, from the newest.
type chain struct {
	at uint64
	n  int
}

func (r *ring) push(c *chain, frame []byte, link uint8) {
	size := uint64(recordHeader + len(frame))
	if left := ringSize - r.next%ringSize; left < size {
		r.next += left
	}
	record := r.bytes[r.next%ringSize:]
	binary.NativeEndian.PutUint64(record, c.at)
	binary.NativeEndian.PutUint16(record[8:], uint16(len(frame)))
	record[10] = link
	copy(record[recordHeader:], frame)
	*c = chain{r.next, c.n + 1}
	r.next += size
	r.used.Store(true)
}

// pop returns nil if the rest of c has been overwritten.
func (r *ring) pop(c *chain) (frame []byte, link uint8) {
	if r.next-c.at > ringSize {
		return nil, 0
	}
	record := r.bytes[c.at%ringSize:]
	*c = chain{binary.NativeEndian.Uint64(record), c.n - 1}
	return record[recordHeader:][:binary.NativeEndian.Uint16(record[8:])], record[10]
}
