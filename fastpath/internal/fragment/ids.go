package fragment

import "hash/maphash"

// NewID returns an id that outsiders cannot predict.
// Among any 32,768 in a row, no two have the same low 16 bits.
func (s *Store) NewID() uint32 {
	const mask = 1<<15 - 1
	n := s.ids.Add(1)
	// Each lap of the counter is shuffled in its own way, and takes the other half of the ids.
	lap, id := n>>15, n&mask
	key := maphash.Comparable(s.seed, lap)
	for range 4 { // each step of a round is a bijection
		id = (id + key) * 0x9e37 & mask
		id ^= id >> 7
		key >>= 16
	}
	return uint32(maphash.Comparable(s.seed, ^n)<<16 | lap&1<<15 | id)
}
