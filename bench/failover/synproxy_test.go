package failover

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/weir-lb/weir/bench/lab"
	"github.com/weir-lb/weir/ctrl"
)

// A proxied is a connection through the SYN proxy, with a VIP to itself.
type proxied struct {
	vip            netip.AddrPort
	listener       lab.StreamListener
	client, server lab.Stream
}

// addProxied gives the site a VIP for each NAT mode and family, on the four ports from first up.
func (s *site) addProxied(first uint16) (all []*proxied) {
	backend := s.Backends[0]
	for _, k := range kinds[:2] {
		for _, addr := range k.vip.Both() {
			port := first + uint16(len(all))
			all = append(all, &proxied{vip: netip.AddrPortFrom(addr, port), listener: backend.ListenForStreams(s.t, port)})
			s.vips += fmt.Sprintf("- {address: '%s', port: %d, mode: %s, synProxy: always, backends: [{address: '%s'}], %s}\n",
				addr, port, k.mode, backend.Like(addr), "healthCheck: {type: http, port: 8080}")
		}
	}
	return all
}

func (c *proxied) statusAt(t *testing.T, w *lab.Weir) ctrl.VIPStatus {
	t.Helper()
	for _, v := range w.VIPs(t) {
		if v.Port == c.vip.Port() {
			return v
		}
	}
	t.Fatalf("%s is no VIP", c.vip)
	return ctrl.VIPStatus{}
}

func TestProxiedConnectionsAndHandshakesSurviveAFailover(t *testing.T) {
	s := &site{pair: newPair(t, 1), vips: "vips:\n"}
	backend := s.Backends[0]
	backend.RouteVia(t, gateway)
	open, withCookie, connecting := s.addProxied(7100), s.addProxied(7110), s.addProxied(7120)
	s.first = s.startHealthy(s.a, s.group(150), s.sync())
	awaitRole(t, s.first, ctrl.Master)
	s.second = s.startHealthy(s.b, s.group(100), s.sync())
	awaitSync(t, s.second)
	awaitSync(t, s.first)

	passACKs := s.Router.Filter(t, "forward", "tcp dport 7110-7119 tcp flags != syn drop")
	passSYNs := backend.Filter(t, "input", "tcp dport 7120-7129 drop")
	for _, c := range open {
		c.client = s.Client.Stream(t, c.vip)
		c.server = c.listener.Next(t)
		lab.Exchange(t, c.client, c.server, 100_000)
	}
	for _, c := range slices.Concat(withCookie, connecting) {
		c.client = s.Client.Stream(t, c.vip)
	}
	lab.Eventually(t, func() error { // a crash loses what has yet to be sent
		flows := s.second.Run(t, "flows")
		return errors.Join(
			lab.Equal("established flows at the standby", strings.Count(flows, "established"), len(open)),
			lab.Equal("connecting ones", strings.Count(flows, "connecting"), len(connecting)))
	})

	s.first.Kill()
	passSYNs()
	awaitRole(t, s.second, ctrl.Master)
	passACKs()

	for _, c := range connecting { // whose clients stay silent
		c.server = c.listener.Next(t)
	}
	for _, c := range withCookie {
		c.client.Say(t, "a request")
	}
	for _, c := range withCookie {
		c.server = c.listener.Next(t)
		c.server.Hear(t, "a request")
		lab.Eventually(t, func() error {
			proxy := c.statusAt(t, s.second).SYNProxy
			return errors.Join(lab.Equal("cookies made", proxy.Cookies, 0), lab.Equal("accepted", proxy.Accepted, 1))
		})
	}
	exchangeOnAll := func() {
		for _, c := range slices.Concat(open, withCookie, connecting) {
			lab.Exchange(t, c.client, c.server, 100_000)
		}
	}
	exchangeOnAll()

	s.first.Start(t)
	s.awaitFailback()
	exchangeOnAll()
}
