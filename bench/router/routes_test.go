package router_test

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/weir-lb/weir/bench/lab"
)

func TestRoutesFollowWhatCanBeServed(t *testing.T) {
	withEach(t, func(t *testing.T, s site) {
		r := s.Start(t, s.Router, plain)
		second := lab.Serve(t, s.Join(t, "backend2", lab.OnLAN(12), 1))
		w := s.weir(file("peers: ["+tor+"]", both(""),
			vip("203.0.113.11", "bgpMinHealthyBackends: 2", 12), vip("203.0.113.12", "bgpKeepAnnouncing: true"),
			vip("203.0.113.13", ""), vip("203.0.113.13", "ports: [81]", 12)))
		all := []string{
			"203.0.113.12/32 192.0.2.2",
			"203.0.113.13/32 192.0.2.2",
			route4,
			route6,
			"203.0.113.11/32 192.0.2.2",
		}
		lab.Check(t, lab.Equal("path", r.Await(t, all...)[0].Path, "65001"))
		for _, addr := range routed.Both() {
			r.AwaitForwarding(t, addr, s.Balancer.Addrs)
			s.Client.Dial(t, "tcp", echo(addr)).Echo(t, 100_000)
		}
		session := r.Session(t, s.Balancer.V4)

		s.Backends[0].StopListening()
		r.Await(t, all[:2]...)
		lab.Check(t, lab.Contains(w.Run(t, "vips"), "withdrawn: no backend is usable",
			"withdrawn: it has 1 of the 2 healthy backends", "announced"))
		second.StopListening()
		r.Await(t, all[0])
		s.Backends[0].Listen(t)
		second.Listen(t)
		r.Await(t, all...)

		s.Balancer.Sh(t, "ip link set eth0 mtu 20000") // more than it can follow
		r.Await(t)
		s.Balancer.Sh(t, "ip link set eth0 mtu 1500")
		r.Await(t, all...)
		w.WhileStalled(t, func() { r.Await(t) })
		r.Await(t, all...)
		lab.Check(t, lab.Equal("session", r.Session(t, s.Balancer.V4), session))

		lab.Check(t, lab.Contains(strings.Join(strings.Fields(w.Run(t, "peers")), " "),
			"192.0.2.1 65000 established", "off 5 "))
		documented(t, s, `weir_bgp_session_up{origin="file",peer="192.0.2.1"} 1`,
			`kind="advertised",origin="file",peer="192.0.2.1"} 5`)
		w.Stop(t)
		r.Await(t)
	})
}

// documented checks that the metrics have these parts, and that the manual has all their names.
func documented(t *testing.T, s site, parts ...string) {
	t.Helper()
	response, err := s.Balancer.HTTP(lab.Patience).Get("http://127.0.0.1:9871/metrics")
	lab.Check(t, err)
	defer response.Body.Close()
	metrics, _ := io.ReadAll(response.Body)
	manual, _ := os.ReadFile("../../docs/operations.md")
	lab.Check(t, lab.Contains(string(metrics), parts...))
	lab.Check(t, lab.Contains(string(manual), regexp.MustCompile(`(?m)^weir_\w+`).FindAllString(string(metrics), -1)...))
}

func TestCommunitiesAndPathsChangeWithoutAReset(t *testing.T) {
	withEach(t, func(t *testing.T, s site) {
		r := s.Start(t, s.Router, plain)
		vips := []string{
			vip("203.0.113.10", "bgpCommunities: ['65001:7', NO_EXPORT]"),
			vip("203.0.113.10", "ports: [81], bgpCommunities: ['65001:7', '4200000000:1:2']"),
			vip("2001:db8:5::10", "bgpCommunities: ['65001:9:9']"),
		}
		w := s.weir(file("communities: ['65001:100'], peers: ["+tor+"]", vips...))
		r.Await(t, route4+" 4200000000:1:2 65001:100 65001:7 65535:65281", route6+" 65001:100 65001:9:9")
		session := r.Session(t, s.Balancer.V4)
		changes := monitor(t, s.Router)

		lab.Check(t, w.Reload(t, file("peers: [{address: 192.0.2.1, asn: 65000, prepend: 2}, "+
			"{address: 192.0.2.77, asn: 7}]", vips[1:]...)))
		r.Await(t, route4+" 4200000000:1:2 65001:7", route6+" 65001:9:9")
		for i := range 2 {
			lab.Eventually(t, func() error { return lab.Equal("path", r.Routes(t)[i].Path, "65001 65001 65001") })
		}
		lab.Check(t, lab.Equal("session", r.Session(t, s.Balancer.V4), session))
		lacks(t, changes.Output(), "Deleted 203.0.113.10")
	})
}

func TestALimitedRouteNeverReachesOtherPeers(t *testing.T) {
	withEach(t, func(t *testing.T, s site) {
		chosen, other := s.Start(t, s.Router, plain), s.Start(t, s.Join(t, "other", lab.OnLAN(4), 1), plain)
		heard := monitor(t, other.Machine)
		config := func(peers, limit string) string {
			return file("peers: ["+peers+"]", both("bgpPeers: ["+limit+"]"),
				vip("203.0.113.11", "bgpPeers: 192.0.2.99"), vip("203.0.113.12", ""))
		}
		const open, two = "203.0.113.12/32 192.0.2.2", tor + ", {address: 192.0.2.4, asn: 65000}"
		w := s.weir(config(tor, "192.0.2.1"))
		chosen.Await(t, route4, route6, open)
		lab.Check(t, w.Reload(t, config(two, "192.0.2.1, 192.0.2.99")))
		other.Await(t, open)
		lab.Check(t, lab.Contains(w.Run(t, "vips"), "limited to peers that this appliance does not have"))

		lab.Check(t, w.Reload(t, config("{address: 192.0.2.4, asn: 65000}", "192.0.2.1")))
		chosen.Await(t)
		other.Await(t, open)
		lacks(t, heard.Output(), "203.0.113.10", "203.0.113.11", "2001:db8:5::10")

		lab.Check(t, w.Reload(t, config(two, "")))
		chosen.Await(t, route4, route6, open)
		other.Await(t, route4, route6, open)
		lab.Check(t, w.Reload(t, config(two, "192.0.2.4")))
		chosen.Await(t, open)
		other.Await(t, route4, route6, open)
	})
}

func TestAggregates(t *testing.T) {
	withEach(t, func(t *testing.T, s site) {
		upstream, rack := s.Start(t, s.Router, plain), s.Start(t, s.Join(t, "rack", lab.OnLAN(4), 1), plain)
		w := s.weir(file(fmt.Sprintf(`peers: [%s, {address: 192.0.2.4, asn: 65000}], aggregates: [
			{prefix: 203.0.113.0/24, suppressSpecifics: true, communities: '65001:24', peers: [192.0.2.1]},
			{prefix: '2001:db8:5::/48', communities: [], peers: []}, {prefix: 198.18.0.0/15}]`, tor), both("")))
		const wide6 = "2001:db8:5::/48 2001:db8:1::2"
		upstream.Await(t, "203.0.113.0/24 192.0.2.2 65001:24", wide6, route6)
		rack.Await(t, route4, wide6, route6)
		lab.Check(t, lab.Equal("advertised", peer(t, w, "established").Advertised, 3))

		s.Backends[0].StopListening()
		upstream.Await(t)
		rack.Await(t)
	})
}

func TestAVIPThatFailsOpenKeepsItsRouteUnlessItsBackendsAreSilent(t *testing.T) {
	withEach(t, func(t *testing.T, s site) {
		r := s.Start(t, s.Router, plain)
		s.Backends[0].StopListening()
		w := s.weir(file("peers: ["+tor+"]",
			vip(routed.V4.String(), "ports: [7000-7009], healthCheck: {timeout: 300ms}")))
		lab.Eventually(t, func() error { return lab.Contains(w.Run(t, "backends"), "connection refused") })
		r.Await(t, route4)

		s.Backends[0].Sh(t, "ip route add blackhole "+s.Balancer.V4.String())
		r.Await(t)
	})
}
