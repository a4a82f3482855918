package affinity

import (
	"testing"
	"time"

	"github.com/weir-lb/weir/fastpath/internal/flow"
	"github.com/weir-lb/weir/fastpath/internal/packet"
)

func at(seconds int) flow.Tick { return flow.TickOf(time.Duration(seconds) * time.Second) }

// oneSet returns a table in which all clients compete for the same places.
func oneSet(t *testing.T) (table *Table, client func(n int) Client) {
	table, err := New(ways)
	if err != nil {
		t.Fatal(err)
	}
	return table, func(n int) Client { return table.Client(0, packet.Endpoint{Head: uint64(n)}) }
}

func TestAFullSetEvictsTheLeastRecentClient(t *testing.T) {
	table, client := oneSet(t)
	for n := range ways {
		table.Remember(client(n), uint32(n), at(1+n))
	}
	table.Remember(client(0), 0, at(10))
	table.Remember(client(ways), ways, at(11))

	for n := range ways + 1 {
		choice, ok := table.Recall(client(n), at(12), time.Hour)
		if want := n != 1; ok != want || ok && choice != uint32(n) {
			t.Errorf("client %d: choice %d, known is %v", n, choice, ok)
		}
	}
}

func TestAChoiceLastsForItsTimeout(t *testing.T) {
	table, client := oneSet(t)
	table.Remember(client(0), 7, at(1))
	for now, want := range map[int]bool{60: true, 62: false} {
		if _, ok := table.Recall(client(0), at(now), time.Minute); ok != want {
			t.Errorf("at %d s: known is %v", now, ok)
		}
	}
}
