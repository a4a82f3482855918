package nexthop

import (
	"strings"
	"testing"
)

func TestACarrierThatADriversResetTakesIsNotMissed(t *testing.T) {
	addCard(t, "ip link set switch down")
	c := new(card)
	c.resetting.Store(true)
	w := startWatching(t, c)
	if w.link().Up {
		t.Error("a link that never had a carrier counts as up")
	}
	sh(t, "ip link set switch up")
	w.await("it is up", func() bool { return w.link().Up })

	sh(t, "ip link set switch down; ip link set eth0 mtu 1400") // the MTU shows that the Watcher has looked
	w.await("it has the new MTU", func() bool { return w.link().MTU == 1400 })
	if !w.link().Up {
		t.Error("the link is down while its driver resets")
	}
	c.resetting.Store(false)
	w.await("it is down, once the reset has taken too long", func() bool { return !w.link().Up })
}

func TestALinkFollowsItsCarrierAndOutlastsItsDeletion(t *testing.T) {
	addCard(t, "ip link set eth0 address 02:00:00:00:00:02")
	w := startWatching(t, new(card))
	w.await("it is up", func() bool { return w.link().Up })

	sh(t, "ip link set switch down")
	w.await("it is down", func() bool { return !w.link().Up })
	w.Start(distant)
	w.awaitPath(distant, "it blames the link", func(p Path) bool { return strings.Contains(p.NoRoute, "has a link") })

	sh(t, "ip link set switch up")
	w.awaitPath(distant, "it blames the routes", func(p Path) bool { return strings.Contains(p.NoRoute, "no route") })

	sh(t, "ip link del eth0")
	w.await("it is missing", func() bool { return w.link().Missing })
	if l := w.link(); l.Up || l.MAC != [6]byte{2, 5: 2} {
		t.Errorf("got %+v", l)
	}
}
