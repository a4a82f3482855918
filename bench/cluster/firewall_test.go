package cluster_test

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/weir-lb/weir/bench/lab"
)

// admits waits until just these of the client and the router get through.
func (s site) admits(network string, to netip.AddrPort, client, router bool) {
	s.t.Helper()
	outcome := func(from lab.Machine) string {
		c, err := from.TryDial(network, to, lab.Patience/50)
		switch {
		case err == nil:
			_ = c.Close()
			return "true"
		case lab.TimedOut(err):
			return "false"
		}
		return err.Error()
	}
	lab.Eventually(s.t, func() error {
		what := fmt.Sprint("the client and the router reach ", network, " ", to)
		return lab.Equal(what, outcome(s.Client)+" "+outcome(s.Router), fmt.Sprint(client, router))
	})
}

func TestAServicesFirewallHoldsHoweverItIsReached(t *testing.T) {
	s := newSite(t, lab.Options{}, "")
	installGatewayAPI(t, s.Cluster)
	s.StartController(t)
	s.weir = s.NewWeir(t, s.File(t, "")).Start(t)
	const (
		onlyClient = "firewall: [{action: allow, sources: [198.51.100.2], ports: [80]}]"
		notClient  = "firewall: [{action: drop, sources: [198.51.100.2]}, {action: allow}]"
	)

	s.story("by an ElasticIP", func(t *testing.T, s site) {
		s.behind("web", "", "", s.a)
		s.apply(policy("web", "web", onlyClient), eip("forward", fmt.Sprintf(`forwards: [
			{port: 81, backends: [{address: %s, port: %d}]}, {port: 82, backends: [{address: %s, port: %[2]d}]}]`,
			s.a.V4, lab.EchoPort, s.b.V4)))
		addr := s.elastic("forward", "Applied")
		s.admits("tcp", netip.AddrPortFrom(addr, 81), true, false)
		s.admits("tcp", netip.AddrPortFrom(addr, 82), true, true)
		s.awaitAccepted("web", "Accepted")

		t.Log("It follows the endpoints, and adds to the ElasticIP's own.")
		s.endpoints("web", ready(s.b))
		s.admits("tcp", netip.AddrPortFrom(addr, 82), true, false)
		s.admits("tcp", netip.AddrPortFrom(addr, 81), true, true)
		s.apply(eip("forward", fmt.Sprintf("forwards: [{port: 82, backends: [{address: %s, port: %d}]}], %s",
			s.b.V4, lab.EchoPort, notClient)))
		s.admits("tcp", netip.AddrPortFrom(addr, 82), false, false)
	})

	s.story("by a route", func(t *testing.T, s site) {
		s.behind("one", "", "", s.a)
		s.behind("two", "", "", s.b)
		s.apply(policy("one", "one", onlyClient), gatewayClass("weir", "rivora.zyvor.dev/weir"),
			gateway("g", "", "name: tcp, protocol: TCP, port: 81", "name: udp, protocol: UDP, port: 81"),
			route("TCPRoute", "r", "name: g", "name: one", "name: two"), route("UDPRoute", "r", "name: g", "name: one"))
		_, addrs := s.gateway("g", "Programmed", "Programmed")
		to := netip.AddrPortFrom(addrs[0], 81)
		s.admits("tcp", to, true, false)
		s.admits("udp", to, true, false)

		t.Log("A client must pass the firewalls of all the route's Services, and a mistake opens none.")
		open := s.Client.Dial(t, "tcp", to)
		s.apply(policy("one", "one", "firewall: [{action: allow, direction: egress}]"), policy("two", "two", notClient))
		s.awaitAccepted("one", "Invalid")
		s.admits("tcp", to, false, false)
		s.admits("udp", to, true, false)
		awaitEnd(t, open)
		s.remove(policy("one", "one", ""))
		s.admits("tcp", to, false, true)
		s.admits("udp", to, true, true)
	})
}
