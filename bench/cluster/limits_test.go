package cluster_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/weir-lb/weir/bench/lab"
	"github.com/weir-lb/weir/ctrl"
)

// synProxies lists each VIP's protocol, its synProxy, and the cookies that it has accepted.
func (s site) synProxies() (list string) {
	for _, v := range s.weir.VIPs(s.t) {
		list += fmt.Sprintf("%s %s %d, ", v.Protocol, v.SYNProxy.Mode, v.SYNProxy.Accepted)
	}
	return list
}

func (s site) awaitSYNProxies(want string) {
	s.t.Helper()
	lab.Eventually(s.t, func() error { return lab.Equal("SYN proxies", s.synProxies(), want) })
}

func TestAPolicysSYNProxyAndSourceLimitOutlastTheAPIServer(t *testing.T) {
	s := newSite(t, lab.Options{}, "")
	controller := s.StartController(t)
	s.weir = s.NewWeir(t, s.File(t, "")).Start(t)
	vip := s.serve("web", "", dualStack, s.a)
	s.awaitSYNProxies("tcp auto 0, udp never 0, tcp auto 0, udp never 0, ")
	expectEffect := func() {
		t.Helper()
		s.awaitSYNProxies("tcp always 0, udp never 0, tcp always 0, udp never 0, ")
		for _, addr := range vip.Both() {
			for range 2 {
				s.Client.Dial(t, "tcp", web(addr)).Echo(t, 100_000)
			}
			s.refused("tcp", web(addr))
			s.Router.Dial(t, "tcp", web(addr))
			s.Client.Dial(t, "udp", web(addr))
		}
		s.awaitSYNProxies("tcp always 3, udp never 0, tcp always 3, udp never 0, ")
	}

	s.apply(policy("web", "web", "synProxy: ' Always', maxConnectionsPerSource: 2"))
	s.awaitAccepted("web", "Accepted")
	expectEffect()

	t.Log("The appliance starts again with an empty flow table, and has only its saved model.")
	lab.Eventually(t, func() error {
		text, err := os.ReadFile(filepath.Join(s.weir.StateDir, "cluster.json"))
		return errors.Join(err, lab.Contains(string(text), `"SYNProxy":"always"`, `"MaxConnectionsPerSource":2`))
	})
	controller.Kill()
	s.APIServer.Kill()
	s.weir.Kill()
	s.weir.Start(t)
	s.weir.AwaitBackend(t, s.a.Machine, ctrl.Healthy)
	expectEffect()
}
