// Package failover tests what keeps connections open: VRRP, flow sync and persist.
package failover

import (
	"errors"
	"flag"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weir-lb/weir/bench/lab"
	"github.com/weir-lb/weir/ctrl"
)

var binary string

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "4") // they mostly wait for timers
	lab.WithPrograms(func(weir string) {
		binary = weir
		m.Run()
	})
}

// A pair is a lab with two machines for appliances.
type pair struct {
	*lab.Lab
	t    *testing.T
	a, b lab.Machine
	key  string
}

func newPair(t *testing.T, backends int) *pair {
	t.Parallel()
	l := lab.New(t, lab.Options{Backends: backends})
	key := lab.WriteFile(t, filepath.Join(lab.TempDir(t), "sync.pem"), strings.Repeat("a secret ", 5))
	p := &pair{l, t, l.Balancer, l.Join(t, "standby", lab.OnLAN(3), 1), key}
	lab.Eventually(t, func() error { return l.Client.Ping(t, p.b.V6) })
	return p
}

// sync is the same for both.
func (p *pair) sync() string {
	return fmt.Sprintf("flowSync: {peers: [%s, %s], keyFile: %s}\n", p.a.V4, p.b.V4, p.key)
}

func (p *pair) start(m lab.Machine, lines ...string) *lab.Weir {
	p.t.Helper()
	return m.NewWeir(p.t, binary, file(lines...)).Start(p.t)
}

func file(lines ...string) string { return "interface: eth0\n" + strings.Join(lines, "\n") + "\n" }

func quoted(addrs ...lab.Addrs) (list string) {
	for _, a := range addrs {
		list += fmt.Sprintf("'%s', '%s', ", a.V4, a.V6)
	}
	return "[" + list + "]"
}

// group has adverts that are slow enough for a machine that other tests share.
func group(priority int, keys string, addrs ...lab.Addrs) string {
	return fmt.Sprintf("vrrpInstances: [{id: 7, priority: %d, advertInterval: 200ms, virtualIPAddresses: %s, %s}]",
		priority, quoted(addrs...), keys)
}

// entries has a VIP for each family and protocol.
func entries(vip lab.Addrs, keys string, backends ...*lab.Backend) (text string) {
	for _, addr := range vip.Both() {
		var list string
		for _, b := range backends {
			list += fmt.Sprintf("{address: '%s'}, ", b.Like(addr))
		}
		for _, protocol := range []string{"tcp", "udp"} {
			text += fmt.Sprintf("- {address: '%s', port: %d, protocol: %s, backends: [%s], %s}\n",
				addr, lab.EchoPort, protocol, list, keys)
		}
	}
	return text
}

func echo(addr netip.Addr) netip.AddrPort { return netip.AddrPortFrom(addr, lab.EchoPort) }

func eth0(m lab.Machine) lab.Port { return lab.Port{Host: m.Host, Link: "eth0"} }

func mac(t *testing.T, h *lab.Host) string { return h.Interface(t, "eth0").HardwareAddr.String() }

// awaitRole waits until an appliance has a role in all its groups.
func awaitRole(t *testing.T, w *lab.Weir, role ctrl.Role) (last ctrl.GroupStatus) {
	t.Helper()
	lab.Eventually(t, func() error {
		groups := w.Status(t).Groups
		errs := []error{lab.Equal("it has groups", len(groups) > 0, true)}
		for _, g := range groups {
			errs = append(errs, lab.Equal(fmt.Sprintf("%s in group %d (%s)", w.Host.Name, g.ID, g.Reason), g.Role, role))
			last = g
		}
		return errors.Join(errs...)
	})
	return last
}

// awaitSync waits until an appliance has all of its one peer's flows.
func awaitSync(t *testing.T, w *lab.Weir) (peer ctrl.SyncPeerStatus) {
	t.Helper()
	lab.Eventually(t, func() error {
		peer = w.Status(t).FlowSync.Peers[0]
		return lab.Equal(w.Host.Name+"'s peer ("+peer.LastError+")", peer.State, ctrl.SyncCurrent)
	})
	return peer
}

func awaitStatus(t *testing.T, w *lab.Weir, parts ...string) {
	t.Helper()
	lab.Eventually(t, func() error { return lab.Contains(w.Run(t, "status"), parts...) })
}

func logs(t *testing.T, p *lab.Process, parts ...string) {
	t.Helper()
	lab.Eventually(t, func() error { return lab.Contains(p.Output(), parts...) })
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	lab.Check(t, err)
	return string(text)
}
