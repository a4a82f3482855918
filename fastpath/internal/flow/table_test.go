package flow

import (
	"math/rand/v2"
	"net/netip"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"pgregory.net/rapid"

	"github.com/weir-lb/weir/fastpath/internal/mapped"
	"github.com/weir-lb/weir/fastpath/internal/packet"
)

func newMemory(t testing.TB, flows int) Memory {
	owner := new([64]byte)
	t.Cleanup(func() { runtime.KeepAlive(owner) })
	memory := func(size int) []byte {
		b, err := mapped.New[byte](owner, size)
		if err != nil {
			t.Fatal(err)
		}
		return b
	}
	return Memory{
		Header:     memory(HeaderSize),
		Index:      memory(flows * BucketSize),
		Slots:      memory(flows * SlotSize),
		Extensions: memory(flows * ExtensionSize),
		Targets:    memory(1024 * TargetSize),
		Names:      memory(1024 * NameSize),
	}
}

func newTable(t testing.TB, flows int) *Table { return newIn(t, newMemory(t, flows)) }

func newIn(t testing.TB, m Memory) *Table {
	table, err := New(m)
	if err != nil {
		t.Fatal(err)
	}
	return table
}

func (w *Writer) advance(q *Query, now Tick) {
	var s Step
	for w.Plan(q, now, &s) {
		if taken := w.Take(&s); taken {
			return
		}
	}
}

// tupleOf gives odd numbers IPv6 tuples, which differ only in their second cache line.
func tupleOf(side Side, n int) (t packet.Tuple) {
	addr := netip.AddrFrom4([4]byte{10 + byte(side), byte(n >> 16), byte(n >> 8), byte(n)})
	if n%2 == 1 {
		addr = netip.AddrFrom16([16]byte{0x20, 1, byte(side), 13: byte(n >> 16), byte(n >> 8), byte(n)})
	}
	from := packet.NewEndpoint(packet.UDP, netip.AddrPortFrom(addr, 53))
	t.Set(from, from)
	return t
}

func sameTuple(a, b packet.Tuple) bool { return a.Src() == b.Src() && a.Dst() == b.Dst() }

// insert adds a NAT flow whose target names its client and port.
func insert(w *Writer, client, port int, now Tick) Outcome {
	spec := Spec{
		Tuples: [2]packet.Tuple{tupleOf(Client, client), tupleOf(Backend, port)},
		Target: Ref(client<<32 | port),
		Status: NewStatus(FullNAT, Unanswered, 0, 0),
	}
	spec.Hashes = [2]Hash{w.Hash(&spec.Tuples[Client]), w.Hash(&spec.Tuples[Backend])}
	return w.Insert(&spec, now, new(Flow))
}

func lookup(t *Table, side Side, n int, now Tick) *Query {
	q := &Query{Packet: packet.Packet{Tuple: tupleOf(side, n)}}
	t.Lookup([]*Query{q}, now)
	return q
}

func assure(t *Table, port int) {
	if q := lookup(t, Backend, port, 0); q.Found {
		t.NewWriter(ignore).advance(q, 0)
	}
}

func ignore(Move) {}

func onEnd(ended func(Ref, Cause)) func(Move) {
	return func(m Move) {
		if m.To == none {
			ended(m.Target, m.Why)
		}
	}
}

// intact reports whether q's flow is one that insert made, and not a blend of two.
func intact(q *Query) bool {
	numbers := [2]int{int(q.Flow.Target >> 32), int(q.Flow.Target.ID())}
	side := q.Flow.Side()
	return sameTuple(q.Tuple, tupleOf(side, numbers[side])) && sameTuple(q.Flow.Other, tupleOf(1-side, numbers[1-side]))
}

// audit checks that the index, the slots and the bitmaps tell one story.
func audit(t rapid.TB, table *Table) {
	entries, live, assured := 0, 0, 0
	for i := range table.entries {
		if table.entries[i].Load() != 0 {
			entries++
		}
	}
	for n := range table.slots {
		isLive := control(table.slots[n].control.Load()).status().State() != none
		if isLive {
			live++
		}
		if control(table.slots[n].control.Load()).status().State().Assured() {
			assured++
		}
		if used := table.space.used[n/64].Load()>>(n%64)&1 == 1; used != isLive {
			t.Fatalf("slot %d: live %v, used %v", n, isLive, used)
		}
	}
	if assured != table.Held() || assured != table.HeldByOwner(0) {
		t.Fatalf("%d assured flows, and counts of %d and %d", assured, table.Held(), table.HeldByOwner(0))
	}
	if live != table.Len() || entries != 2*live {
		t.Fatalf("%d live slots, a count of %d, and %d index entries", live, table.Len(), entries)
	}
}

func TestLayoutHasItsStatedSizes(t *testing.T) {
	got := [...]uintptr{
		unsafe.Sizeof(header{}), unsafe.Sizeof(bucket{}), unsafe.Sizeof(slot{}), unsafe.Sizeof(target{}),
		unsafe.Sizeof(extension{}), unsafe.Offsetof(slot{}.tail),
	}
	if got != [...]uintptr{HeaderSize, BucketSize, SlotSize, TargetSize, ExtensionSize, 64} {
		t.Fatal(got)
	}
}

func TestMatchesAPairOfMaps(t *testing.T) {
	outer := t
	rapid.Check(t, func(t *rapid.T) {
		table := newTable(outer, 100)
		portOf, clientOf, seen := make(map[int]int), make(map[int]int), make(map[int]Tick)
		w := table.NewWriter(onEnd(func(r Ref, _ Cause) {
			delete(portOf, int(r>>32))
			delete(clientOf, int(r.ID()))
		}))
		now, number := ^Tick(0)-1000, rapid.IntRange(0, 40) // the clock is about to wrap
		t.Repeat(map[string]func(*rapid.T){
			"insert": func(t *rapid.T) {
				client := number.Draw(t, "client")
				port := number.Draw(t, "port")&^1 | client&1
				want := Inserted
				if _, ok := portOf[client]; ok {
					want = Exists
				} else if _, ok := clientOf[port]; ok {
					want = ReplyTaken
				} else {
					portOf[client] = port
					clientOf[port] = client
					seen[client] = now
				}
				if got := insert(w, client, port, now); got != want {
					t.Fatalf("outcome %d, want %d", got, want)
				}
			},
			"lookup and perhaps remove": func(t *rapid.T) {
				n, side := number.Draw(t, "number"), Side(rapid.IntRange(0, 1).Draw(t, "side"))
				other, want := [2]map[int]int{portOf, clientOf}[side][n]
				q := lookup(table, side, n, now)
				if q.Found != want || want && (!intact(q) || !sameTuple(q.Flow.Other, tupleOf(1-side, other))) {
					t.Fatalf("found %v, want %v", q.Found, want)
				}
				if want {
					seen[int(q.Flow.Target>>32)] = now
					if rapid.Bool().Draw(t, "remove") && (!w.Remove(&q.Flow, Orphaned) || w.Remove(&q.Flow, Orphaned)) {
						t.Fatal("a flow must be removed exactly once")
					}
				}
			},
			"sweep": func(t *rapid.T) {
				now += TickOf(time.Duration(rapid.IntRange(0, 20).Draw(t, "seconds")) * time.Second)
				want := 0
				for client := range portOf {
					if now.Sub(seen[client]) <= Unanswered.Timeout() {
						want++
					}
				}
				w.Sweep(now, func(*Flow) bool { return false })
				if table.Len() != want {
					t.Fatalf("%d flows are left, want %d", table.Len(), want)
				}
			},
			"": func(t *rapid.T) { audit(t, table) },
		})
	})
}

func TestAFloodEvictsTheOldestUnassuredFlowsAndNoOthers(t *testing.T) {
	const size, assured = 1000, 300
	table := newTable(t, size)
	var evicted []int
	w := table.NewWriter(onEnd(func(r Ref, _ Cause) { evicted = append(evicted, int(r.ID())) }))
	for n := range 10 * size {
		if insert(w, n, n, 0) != Inserted {
			t.Fatalf("flow %d was refused", n)
		}
		if n < 3*assured && n%3 == 0 {
			assure(table, n)
		}
	}

	next := 0
	for _, n := range evicted {
		if next < 3*assured && next%3 == 0 {
			next++
		}
		if n != next {
			t.Fatalf("flow %d was evicted, and the oldest unassured one is %d", n, next)
		}
		next++
	}
	if len(evicted) != 9*size {
		t.Fatalf("%d evictions", len(evicted))
	}
	audit(t, table)
}

func TestAnAssuredFlowIsSafeEvenIfItsHintIsStale(t *testing.T) {
	table := newTable(t, 1)
	w := table.NewWriter(ignore)
	insert(w, 0, 0, 0)
	assure(table, 0)
	table.space.assured.set(0, false)
	if insert(w, 2, 2, 0) != Full || !lookup(table, Client, 0, 0).Found {
		t.Fatal("it was evicted")
	}
}

func TestNothingIsEvictedWhileThereIsRoom(t *testing.T) {
	table := newTable(t, 1000)
	w := table.NewWriter(onEnd(func(_ Ref, why Cause) {
		if why == Evicted {
			t.Fatal("evicted")
		}
	}))
	for n := range 10000 {
		insert(w, n, n, 0)
		if n >= 800 {
			w.Remove(&lookup(table, Client, n, 0).Flow, Orphaned)
		}
	}
}

func TestATableOfAssuredFlowsIsFullUntilOneEnds(t *testing.T) {
	table := newTable(t, 100)
	w := table.NewWriter(ignore)
	for n := range 100 {
		insert(w, n, n, 0)
		assure(table, n)
	}
	if table.Len() != 100 || insert(w, 100, 100, 0) != Full {
		t.Fatalf("%d flows, and room for more", table.Len())
	}
	table.NewWriter(ignore).Remove(&lookup(table, Client, 42, 0).Flow, Orphaned)
	if insert(w, 100, 100, 1) != Inserted {
		t.Fatal("the free slot was not found")
	}
}

func TestRacingWritersGetOneFlowForEachTupleAndPort(t *testing.T) {
	const writers, clients = 4, 20000
	table := newTable(t, 2*clients)
	var (
		wins    [clients]atomic.Int32
		turn    atomic.Int64
		running sync.WaitGroup
	)
	for id := range writers {
		running.Go(func() {
			w := table.NewWriter(ignore)
			// All are on one client at a time, and neighbouring clients want the same ports.
			for client := 0; client < clients; client = int(turn.Add(1) / writers) {
				for port := client&^6 + id%2*2; ; port += 2 {
					if outcome := insert(w, client, port, 0); outcome == Inserted {
						wins[client].Add(1)
					} else if outcome == ReplyTaken {
						continue
					}
					break
				}
			}
		})
	}
	running.Wait()

	ports, w := make(map[uint32]bool), table.NewWriter(ignore)
	for client := range clients {
		// A writer gives way to one that has lost its CPU.
		// If that then gives way too, the client's next packet succeeds.
		for port := 2*clients + client%2; wins[client].Load() == 0; port += 2 {
			if insert(w, client, port, 0) == Inserted {
				wins[client].Add(1)
			}
		}
		q := lookup(table, Client, client, 0)
		if wins[client].Load() != 1 || !q.Found || !intact(q) || ports[q.Flow.Target.ID()] {
			t.Fatalf("client %d: %d winners; found %v, on port %d",
				client, wins[client].Load(), q.Found, q.Flow.Target.ID())
		}
		ports[q.Flow.Target.ID()] = true
	}
	audit(t, table)
}

func TestReadersNeverSeeATornFlowOrMissAnAssuredOne(t *testing.T) {
	const kept, size = 16, 64
	table := newTable(t, size)
	for n := range kept {
		insert(table.NewWriter(ignore), n, n, 0)
		assure(table, n)
	}
	var running sync.WaitGroup
	for id := range uint64(4) {
		running.Go(func() {
			w, random := table.NewWriter(ignore), rand.New(rand.NewPCG(id, 0))
			for i := range 100000 {
				n := random.IntN(2 * size)
				q := lookup(table, Side(i%2), n, 0)
				switch {
				case q.Found && !intact(q), !q.Found && n < kept:
					t.Errorf("number %d: found %v, with target %x and other side %v",
						n, q.Found, q.Flow.Target, &q.Flow.Other)
					return
				case n < kept:
				case q.Found:
					w.Remove(&q.Flow, Orphaned)
				default:
					insert(w, n, kept+random.IntN(size)*2+n%2, Tick(i))
				}
			}
		})
	}
	running.Wait()
	audit(t, table)
}

func TestAReadThatOverlapsAReuseIsRejected(t *testing.T) {
	table := newTable(t, 1)
	w := table.NewWriter(ignore)
	insert(w, 0, 0, 0)
	s := &table.slots[0]
	before := control(s.control.Load())
	if insert(w, 2, 2, 0) != Inserted || s.read(0, before, new(Flow)) {
		t.Fatal("the second flow passed for the first")
	}
}

func TestAFlowThatIsHalfRemovedHoldsNobodyUp(t *testing.T) {
	table := newTable(t, 64)
	w := table.NewWriter(ignore)
	insert(w, 0, 0, 0)
	s := &table.slots[0]
	s.control.Store(uint64(control(s.control.Load()).ended())) // and its remover loses the CPU
	if insert(w, 0, 0, 0) != Inserted || !lookup(table, Backend, 0, 0).Found {
		t.Fatal("its tuples are still taken")
	}
}

func TestOrderlyTuplesFillNoBucket(t *testing.T) {
	const size = 1 << 14
	table, random := newTable(t, size), rand.New(rand.NewPCG(1, 2))
	for range 50 {
		for i := range table.key {
			table.key[i] = random.Uint64()
		}
		var load [size]int
		for n := range 2 * size {
			tuple := tupleOf(Client, n)
			bucket := table.bucketOf(table.Hash(&tuple))
			load[bucket]++
			if load[bucket] == bucketEntries {
				t.Fatalf("key %x fills a bucket", table.key)
			}
		}
	}
}
