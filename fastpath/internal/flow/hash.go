package flow

import "github.com/weir-lb/weir/fastpath/internal/packet"

// A Hash places a tuple in the index.
type Hash uint64

// Hash is NH, the universal hash of UMAC, spread by two multiplications. Without
// the key nobody can choose tuples that collide, and BPF has the instructions for it.
func (t *Table) Hash(tuple *packet.Tuple) Hash {
	sum := t.sumHead(tuple)
	if tuple.IPv6() {
		sum += t.sumTail(tuple)
	}
	return spread(sum)
}

func (t *Table) sumHead(tuple *packet.Tuple) uint64 {
	return nh(tuple.Meta, t.key[4]) + nh(tuple.Addrs[0], t.key[0])
}

func (t *Table) sumTail(tuple *packet.Tuple) uint64 {
	return nh(tuple.Addrs[1], t.key[1]) + nh(tuple.Addrs[2], t.key[2]) + nh(tuple.Addrs[3], t.key[3])
}

func nh(word, key uint64) uint64 {
	word += key
	return word >> 32 * uint64(uint32(word))
}

func spread(h uint64) Hash {
	h = (h ^ h>>32) * 0x9e3779b97f4a7c15
	h = (h ^ h>>32) * 0x9e3779b97f4a7c15
	return Hash(h ^ h>>32)
}

// The lowest bit of a tag is always set, so that no entry is zero.
func (h Hash) tag() entry { return entry(h)>>tagShift | 1 }

// probe returns the i-th place to try in h's bucket. Most entries sit in the first.
func (h Hash) probe(i int) int { return (int(h) + i) & (bucketEntries - 1) }

func (t *Table) bucketOf(h Hash) int { return int(uint64(h) >> 32 * uint64(len(t.index)) >> 32) }
