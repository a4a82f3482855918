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
		w.ifindexes, w.relinked[key.ifindex] = []int{key.ifindex}, time.Now().Add(-ago)
		for _, state := range []int{netlink.NUD_INCOMPLETE, netlink.NUD_FAILED} {
			w.learn(&netlink.Neigh{LinkIndex: key.ifindex, IP: key.addr.AsSlice(), State: state}, false)
		}
		if got := w.neighbours[key].silent; got != want {
			t.Errorf("%v after the carrier came back: silent is %v", ago, got)
		}
	}
}
