// Package affinity remembers one choice for each client, in bounded memory that
// all workers share without a lock. It knows nothing of what was chosen.
package affinity

import (
	"math/bits"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/weir-lb/weir/fastpath/internal/flow"
	"github.com/weir-lb/weir/fastpath/internal/mapped"
	"github.com/weir-lb/weir/fastpath/internal/packet"
)

// An entry holds a value, which is a choice over the time of its last use, and
// that value XOR its Client. One that two writers have torn matches nobody.
type entry struct {
	value, check atomic.Uint64
}

const ways = 4 // a set is one cache line

// A Table forgets first the clients that it has not seen for longest.
type Table struct {
	sets [][ways]entry
	key  [4]uint64
}

// New returns a Table with so many places, which cost memory only once they are used.
func New(places int) (t *Table, err error) {
	t = &Table{key: [4]uint64{rand.Uint64(), rand.Uint64(), rand.Uint64(), rand.Uint64()}}
	t.sets, err = mapped.New[[ways]entry](t, places/ways)
	return t, err
}

// A Client names an address within one scope.
type Client uint64

// Client hashes with a secret key, so that nobody can aim at another's place.
func (t *Table) Client(scope uint64, from packet.Endpoint) Client {
	return Client(mix(mix(from.Head^t.key[0], from.Tail^t.key[1])^t.key[2], scope^t.key[3]))
}

func (t *Table) set(c Client) *[ways]entry { return &t.sets[uint64(c)>>32*uint64(len(t.sets))>>32] }

// Recall returns c's choice, if that was remembered within the timeout.
func (t *Table) Recall(c Client, now flow.Tick, timeout time.Duration) (choice uint32, ok bool) {
	set := t.set(c)
	for i := range set {
		if value := set[i].value.Load(); value^set[i].check.Load() == uint64(c) {
			return uint32(value >> 32), now.Sub(flow.Tick(value)) <= timeout
		}
	}
	return 0, false
}

// Remember records c's choice as of now.
func (t *Table) Remember(c Client, choice uint32, now flow.Tick) {
	set, next := t.set(c), uint64(choice)<<32|uint64(now)
	place, longest := &set[0], time.Duration(0)
	for i := range set {
		value := set[i].value.Load()
		if value == 0 || value^set[i].check.Load() == uint64(c) { // places fill in order, and never empty
			place = &set[i]
			break
		}
		if idle := now.Sub(flow.Tick(value)); idle > longest {
			place, longest = &set[i], idle
		}
	}
	place.value.Store(next)
	place.check.Store(next ^ uint64(c))
}

func mix(a, b uint64) uint64 {
	hi, lo := bits.Mul64(a, b)
	return hi ^ lo
}
