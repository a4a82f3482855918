// Package affinity remembers one choice for each client, in bounded memory that
// all workers share without a lock. It knows nothing of what was chosen.
package affinity

import (
	"iter"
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

// A Table is a set-associative cache. It evicts the client that was least recently remembered.
type Table struct {
	sets  [][ways]entry
	addrs [][2]uint64 // by place, and only for Recent
	key   [4]uint64
}

// New returns a Table with so many places, which cost memory only once they are used.
func New(places int) (*Table, error) {
	t := &Table{key: [4]uint64{rand.Uint64(), rand.Uint64(), rand.Uint64(), rand.Uint64()}}
	sets, err := mapped.New[[ways]entry](t, places/ways)
	if err != nil {
		return nil, err
	}
	addrs, err := mapped.New[[2]uint64](t, places)
	if err != nil {
		return nil, err
	}
	t.sets = sets
	t.addrs = addrs
	return t, nil
}

// A Client names an address within one scope.
type Client struct {
	hash uint64
	addr [2]uint64
}

// Client hashes with a secret key, so that nobody can aim at another's place.
func (t *Table) Client(scope uint64, from packet.Endpoint) Client {
	addrHash := mix(from.Head^t.key[0], from.Tail^t.key[1])
	return Client{hash: mix(addrHash^t.key[2], scope^t.key[3]), addr: [2]uint64{from.Head, from.Tail}}
}

func (t *Table) setOf(c Client) int { return int(c.hash >> 32 * uint64(len(t.sets)) >> 32) }

// Recall returns c's choice, if that was remembered within the timeout.
func (t *Table) Recall(c Client, now flow.Tick, timeout time.Duration) (choice uint32, ok bool) {
	set := &t.sets[t.setOf(c)]
	for i := range set {
		if value := set[i].value.Load(); value^set[i].check.Load() == c.hash {
			return uint32(value >> 32), now.Sub(flow.Tick(value)) <= timeout
		}
	}
	return 0, false
}

// Remember records c's choice as of now.
func (t *Table) Remember(c Client, choice uint32, now flow.Tick) {
	set := &t.sets[t.setOf(c)]
	var (
		way     int
		longest time.Duration
	)
	for i := range set {
		value := set[i].value.Load()
		if value == 0 || value^set[i].check.Load() == c.hash { // places fill in order, and never empty
			way = i
			break
		}
		if idle := now.Sub(flow.Tick(value)); idle > longest {
			way = i
			longest = idle
		}
	}
	next := uint64(choice)<<32 | uint64(now)
	t.addrs[t.setOf(c)*ways+way] = c.addr
	set[way].value.Store(next)
	set[way].check.Store(next ^ c.hash)
}

// A Memory is one entry. It may be torn, and then its Client is not that of its Addr.
type Memory struct {
	Client
	Choice uint32
	At     flow.Tick
}

// Addr returns the client's address, with the family and protocol of like.
func (m Memory) Addr(like packet.Endpoint) packet.Endpoint {
	return packet.Endpoint{Head: m.addr[0], Tail: m.addr[1], Meta: like.Meta}
}

// Recent yields the entries that were remembered within the given time.
func (t *Table) Recent(now flow.Tick, within time.Duration) iter.Seq[Memory] {
	return func(yield func(Memory) bool) {
		for place := range len(t.sets) * ways {
			e := &t.sets[place/ways][place%ways]
			value := e.value.Load()
			if value == 0 || now.Sub(flow.Tick(value)) > within {
				continue
			}
			addr := &t.addrs[place]
			c := Client{
				hash: value ^ e.check.Load(),
				addr: [2]uint64{atomic.LoadUint64(&addr[0]), atomic.LoadUint64(&addr[1])},
			}
			if !yield(Memory{c, uint32(value >> 32), flow.Tick(value)}) {
				return
			}
		}
	}
}

func mix(a, b uint64) uint64 {
	hi, lo := bits.Mul64(a, b)
	return hi ^ lo
}
