package flowsync

import (
	"log/slog"
	"net/netip"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

func TestAPeerIsWaitedForUntilItsFlowsAreHereOrItIsGivenUp(t *testing.T) {
	log := slog.New(slog.DiscardHandler)
	synctest.Test(t, func(t *testing.T) {
		p := newPeer(addrPort("192.0.2.3:9874"))
		expect := func(when, state string, synced bool) {
			t.Helper()
			now := time.Now()
			if got := p.status(now, nil).State; got != state || p.synced(now) != synced {
				t.Fatalf("%s: it is %s, and synced is %v", when, got, p.synced(now))
			}
		}
		expect("at first", Connecting, false)
		p.lost(syscall.ECONNREFUSED, log)
		expect("while nothing listens", Connecting, true)

		p.setSources([]netip.Addr{p.Address.Addr()})
		time.Sleep(time.Minute)
		expect("during a long copy", Copying, false)
		p.copied(time.Minute, log)
		time.Sleep(markInterval)
		p.marked(time.Now())
		expect("after a mark", Current, true)

		time.Sleep(2 * time.Second)
		expect("after a short silence", Lagging, false)
		time.Sleep(2 * time.Second)
		expect("after a longer one", Lagging, true)
	})
}

func TestALostPeersFlowsAreExpectedForTenSeconds(t *testing.T) {
	lastMark := time.Now()
	p := newPeer(addrPort("192.0.2.3:9874"))
	p.AsOf = lastMark
	p.sources = []netip.Addr{p.Address.Addr()}

	now := lastMark.Add(9 * time.Second)
	p.expireSources(now)
	if p.sources == nil || !p.syncedUntil(now).Before(lastMark) {
		t.Errorf("after 9 s it has %v, and is synced until %v", p.sources, p.syncedUntil(now).Sub(lastMark))
	}
	now = lastMark.Add(11 * time.Second)
	p.expireSources(now)
	if p.sources != nil || !p.sourcesChanged || p.syncedUntil(now).Sub(lastMark) != time.Second {
		t.Errorf("after 11 s it has %v, and is synced until %v", p.sources, p.syncedUntil(now).Sub(lastMark))
	}
}
