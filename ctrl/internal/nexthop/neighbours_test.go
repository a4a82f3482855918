package nexthop

import (
	"net/netip"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
)

func TestAQuestionFromBeforeTheCarrierCameBackSilencesNobody(t *testing.T) {
	key := neighbourKey{2, netip.MustParseAddr("192.0.2.11")}
	for ago, want := range map[time.Duration]bool{0: false, time.Minute: true} {
		w := newWatcher(nil, nil)
		w.ifindexes = []int{key.ifindex}
		w.carrierSince[key.ifindex] = time.Now().Add(-ago)
		for _, state := range []int{netlink.NUD_INCOMPLETE, netlink.NUD_FAILED} {
			w.learn(&netlink.Neigh{LinkIndex: key.ifindex, IP: key.addr.AsSlice(), State: state}, false)
		}
		if got := w.neighbours[key].silent; got != want {
			t.Errorf("%v after the carrier came back: silent is %v", ago, got)
		}
	}
}

func TestANeighbourGoesSilentAndReturns(t *testing.T) {
	addCard(t, "ip addr add 192.0.2.2/24 dev eth0")
	first := answer(t, backend, 1)
	w := startWatching(t, new(card))
	w.Start(backend)
	w.awaitPath(backend, "it is resolved", func(p Path) bool { return p.MAC == first })

	sh(t, "ip neigh flush dev eth0")
	w.awaitPath(backend, "it has changed", func(p Path) bool { return p.MAC != first })
	if got := w.paths[backend]; got != (Path{Ifindex: cardIndex, Source: own, Silent: true}) {
		t.Fatalf("its MAC must last until it is known to be silent, but got %+v", got)
	}

	second := answer(t, backend, 2)
	w.awaitPath(backend, "it is back", func(p Path) bool { return p.MAC == second && !p.Silent })
}

func TestAFlushedEntryKeepsItsMAC(t *testing.T) {
	mac := [6]byte{2, 5: 1}
	w := newWatcher(nil, nil)
	w.ifindexes = []int{cardIndex}
	entry := netlink.Neigh{LinkIndex: cardIndex, IP: backend.AsSlice(), State: netlink.NUD_REACHABLE, HardwareAddr: mac[:]}
	w.learn(&entry, false)
	entry.State = netlink.NUD_FAILED
	entry.HardwareAddr = nil
	for _, deleted := range []bool{false, true} {
		w.learn(&entry, deleted)
		if n := w.neighbours[neighbourKey{cardIndex, backend}]; n.mac != mac || n.silent {
			t.Fatalf("got %+v", n)
		}
	}
}

func TestOnlyTheNeighboursThatAreNeededAreKeptFresh(t *testing.T) {
	static, unwatched := addr("192.0.2.12"), addr("192.0.2.13")
	addCard(t, "ip addr add 192.0.2.2/24 dev eth0",
		"ip neigh add 192.0.2.11 dev eth0 lladdr 02:00:00:00:00:11 nud stale",
		"ip neigh add 192.0.2.12 dev eth0 lladdr 02:00:00:00:00:12 nud permanent",
		"ip neigh add 192.0.2.13 dev eth0 lladdr 02:00:00:00:00:13 nud stale")
	w, _ := steppedWatcher(t, backend, static)
	w.refreshNeighbours()
	entries, err := w.kernel.NeighList(cardIndex, netlink.FAMILY_V4)
	if err != nil {
		t.Fatal(err)
	}
	states := make(map[netip.Addr]int)
	for _, e := range entries {
		states[addrOf(e.IP)] = e.State
	}
	if states[backend] == netlink.NUD_STALE || states[static] != netlink.NUD_PERMANENT ||
		states[unwatched] != netlink.NUD_STALE {
		t.Errorf("the kernel has these states: %v", states)
	}
}
