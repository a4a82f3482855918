package model

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"testing"
	"time"
)

func order(backend string, drained bool, at int64) Drain {
	return Drain{Backend: netip.MustParseAddrPort(backend), Drained: drained, At: time.Unix(at, 0)}
}

func TestTheLastOrderAboutABackendStands(t *testing.T) {
	for want, orders := range map[string]Drains{
		"[]":                           {order("192.0.2.1:80", true, 1), order("192.0.2.1:0", false, 2)},
		"[192.0.2.1:80]":               {order("192.0.2.1:80", true, 3), order("192.0.2.1:0", false, 2)},
		"[192.0.2.1:0]":                {order("192.0.2.1:80", true, 3), order("192.0.2.1:0", true, 2)},
		"[192.0.2.2:80]":               {order("192.0.2.2:80", false, 1), order("192.0.2.2:80", true, 1)},
		"[192.0.2.1:0 192.0.2.2:8080]": {order("192.0.2.2:8080", true, 1), order("192.0.2.1:0", true, 2)},
	} {
		if got := fmt.Sprint(orders.Merge(nil).Backends()); got != want {
			t.Errorf("%v: got %s, want %s", orders, got, want)
		}
	}
}

func TestPeersAgreeOnDrainsInWhateverOrderTheyHearOfThem(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		var orders, a, b Drains
		for range 12 {
			backend := fmt.Sprintf("192.0.2.%d:%d", random.IntN(2), random.IntN(3))
			orders = append(orders, order(backend, random.IntN(2) == 0, random.Int64N(6)))
		}
		for i, j := range random.Perm(len(orders)) {
			a, b = a.Merge(orders[i:i+1]), b.Merge(orders[j:j+1])
		}
		if !a.Equal(b) || !a.Merge(b).Equal(a) {
			t.Fatalf("%v became %v and %v", orders, a, b)
		}
	}
}

func TestANewOrderOverrulesOneFromAClockThatIsAhead(t *testing.T) {
	all := Drains{order("192.0.2.1:0", true, 1000)}
	undone := all.Merge(Drains{{Backend: all[0].Backend, At: all.Next(time.Unix(5, 0))}})
	if len(undone.Backends()) != 0 {
		t.Errorf("got %v", undone)
	}
}

func TestOnlyOldOrdersToPutBackAreForgotten(t *testing.T) {
	all := Drains{order("192.0.2.1:0", true, 0)}
	for i := range MaxDrains {
		all = append(all, order(fmt.Sprint("192.0.2.2:", i+1), false, int64(i+1)))
	}
	kept := all.Merge(nil)
	if len(kept) != MaxDrains || !kept[0].Drained || kept[1].Backend.Port() != 2 {
		t.Errorf("got %d, beginning with %v", len(kept), kept[:2])
	}
}
