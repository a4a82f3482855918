package fragment

import "hash/maphash"

// NewID returns an id that outsiders cannot foresee. Among any 32,768 in a row, no two have the same low 16 bits.
func (s *Store) NewID() uint32 {
	const mask = 1<<15 - 1
	n := s.ids.Add(1)
	// Each lap of the counter is shuffled in its own way, and takes the other half of the ids.
	lap, id := n>>15, n&mask
	for round, key := 0, maphash.Comparable(s.seed, lap); round < 4; round, key = round+1, key>>16 {
		id = (id + key) * 0x9e37 & mask
		id ^= id >> 7
	}
	return uint32(maphash.Comparable(s.seed, ^n)<<16 | lap&1<<15 | id)
}
