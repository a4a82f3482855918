package e2e

import (
	"net/netip"
	"testing"
	"time"

	"github.com/weir-lb/weir/bench/lab"
	"github.com/weir-lb/weir/ctrl/model"
)

func TestAffinityHoldsAClientAcrossQueuesAndReloads(t *testing.T) {
	eachMode(t, lab.Options{Backends: 2, Queues: 3}, func(t *testing.T, l *lab.Lab, _ model.Mode, key string) {
		keys := key + ", healthCheck: {type: none}, sessionAffinity: ClientIP, sessionAffinityTimeout: 600"
		w := start(t, l, file("", tcpAndUDP(l.VIP, keys, l.Backends...)))

		each(t, l.VIP, func(t *testing.T, network string, to netip.AddrPort) {
			hashed := l.Client.Dial(t, network, to).Backend
			other := l.Backends[map[string]int{"backend1": 1}[hashed]]
			lab.Check(t, w.Reload(t, file("", tcpAndUDP(l.VIP, keys, other))))
			lab.Check(t, lab.Equal("backend", l.Client.Dial(t, network, to).Backend, other.Name))

			lab.Check(t, w.Reload(t, file("", tcpAndUDP(l.VIP, keys, l.Backends...))))
			lab.Check(t, lab.Equal("flows that stay with the second", l.Client.Shares(t, network, to, 30)[other.Name], 30))
		})
	})
}

func TestSourceRangesShutOthersOutInSilence(t *testing.T) {
	l := lab.New(t, lab.Options{Backends: 1})
	w := start(t, l, file("", tcpAndUDP(l.VIP, "sourceRanges: [198.51.100.0/24, '2001:DB8:2::2']", l.Backends...)))

	each(t, l.VIP, func(t *testing.T, network string, to netip.AddrPort) {
		l.Client.Dial(t, network, to).Echo(t, 100)
		before := drops(t, w, "source_range")
		lab.Eventually(t, func() error {
			_, err := l.Router.TryDial(network, to, 100*time.Millisecond)
			if !lab.TimedOut(err) {
				t.Fatalf("a client outside the ranges got %v", err)
			}
			return lab.Equal("counted", drops(t, w, "source_range") > before, true)
		})
	})
}
