package e2e

import (
	"net/netip"
	"testing"

	"github.com/weir-lb/weir/bench/lab"
	"github.com/weir-lb/weir/ctrl/model"
)

func TestAffinityHoldsAClientAcrossQueuesAndReloads(t *testing.T) {
	t.Parallel()
	eachMode(t, lab.Options{Backends: 2, Queues: 3}, func(t *testing.T, l *lab.Lab, _ model.Mode, key string) {
		keys := key + ", healthCheck: {type: none}, sessionAffinity: ClientIP, sessionAffinityTimeout: 600"
		w := start(t, l, file("", tcpAndUDP(l.VIP, keys, l.Backends...)))

		each(t, l.VIP, func(t *testing.T, network string, to netip.AddrPort) {
			hashed := l.Client.Dial(t, network, to).Backend
			other := l.Backends[map[string]int{"backend1": 1}[hashed]]
			lab.Check(t, w.Reload(t, file("", tcpAndUDP(l.VIP, keys, other))))
			lab.Check(t, lab.Equal("backend", l.Client.Dial(t, network, to).Backend, other.Name))

			lab.Check(t, w.Reload(t, file("", tcpAndUDP(l.VIP, keys, l.Backends...))))
			lab.Check(t, lab.Equal("flows that stay with the second",
				l.Client.Shares(t, network, to, 30)[other.Name], 30))
		})
	})
}
