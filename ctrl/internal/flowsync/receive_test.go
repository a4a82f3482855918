package flowsync

import (
	"net"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-lb/weir/fastpath"
)

// A refusingTable answers every Insert alike.
type refusingTable struct {
	Table
	refusals             fastpath.Refusals
	generation, revivals uint64
}

func (t *refusingTable) Insert([]fastpath.Flow) fastpath.Refusals { return t.refusals }
func (t *refusingTable) Generation() (uint64, uint64)             { return t.generation, t.revivals }
func (*refusingTable) SetSyncedUntil(time.Time)                   {}

// A requestCounter counts what a receiver sends.
type requestCounter struct {
	net.Conn
	requests int
}

func (c *requestCounter) Write(b []byte) (int, error) {
	c.requests++
	return len(b), nil
}

func TestACopyIsAskedForAgainOnlyIfTheTableMightNowTakeMore(t *testing.T) {
	for name, c := range map[string]struct {
		refusals             fastpath.Refusals
		generation, revivals uint64
		want                 int
	}{
		"nothing refused":           {generation: 1},
		"unserved, same table":      {refusals: fastpath.Refusals{Unserved: 1}},
		"unserved, new table":       {refusals: fastpath.Refusals{Unserved: 1}, generation: 1, want: 1},
		"unknown source, new table": {refusals: fastpath.Refusals{BadSource: 1}, generation: 1, want: 1},
		"malformed, new table":      {refusals: fastpath.Refusals{Malformed: 1}, generation: 1},
		"no room":                   {refusals: fastpath.Refusals{NoRoom: 1}, want: 1},
		"a backend has come back":   {revivals: 1, want: 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			table := &refusingTable{refusals: c.refusals}
			conn := new(requestCounter)
			p := newPeer(addrPort("192.0.2.3:9874"))
			s := &Syncer{table: table, peers: map[netip.AddrPort]*peer{p.Address: p}}
			r := &receiver{Syncer: s, peer: p, conn: conn, asked: time.Now()}
			take := func(k kind, want int) {
				t.Helper()
				if err := r.take(newFrame(k, 0)); err != nil || conn.requests != want {
					t.Fatalf("%s: %d requests, want %d: %v", name, conn.requests, want, err)
				}
			}
			take(kindFlows, 0)
			table.generation, table.revivals = c.generation, c.revivals
			take(kindMark, 0) // the first copy is under way
			take(kindCopied, 0)
			take(kindMark, 0) // it has only just ended
			time.Sleep(time.Second)
			take(kindMark, c.want)
			take(kindMark, c.want)
		})
	}
}
