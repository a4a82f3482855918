package failover

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/weir-lb/weir/bench/lab"
	"github.com/weir-lb/weir/ctrl"
)

func TestABackendsDrainHoldsOnAllPeers(t *testing.T) {
	p := newPair(t, 2)
	a, b := p.both([]lab.Addrs{p.VIP}, p.sync(), "vips:", entries(p.VIP, "algorithm: leastConnections", p.Backends...))
	drained, other := p.Backends[0], p.Backends[1]
	used := func() int { return len(p.Client.Shares(t, "tcp", echo(p.VIP.V4), 30)) }
	awaitSync(t, a)
	awaitSync(t, b)
	b.AwaitBackend(t, other.Machine, ctrl.Healthy)
	lab.Check(t, lab.Equal("output", a.Run(t, "drain", drained.V4.String()),
		"192.0.2.11 is drained, with 0 flows open.\n"))

	a.Kill()
	awaitRole(t, b, ctrl.Master)
	lab.Check(t, lab.Equal("backends in use after a failover", used(), 1))
	b.Stop(t)
	awaitRole(t, b.Start(t), ctrl.Master)
	lab.Check(t, lab.Equal("backends in use after a restart", used(), 1))

	t.Log("The one that was away hears that the drain has ended, and does not bring it back.")
	b.Run(t, "undrain", drained.V4.String())
	lab.Check(t, lab.Contains(b.Run(t, "drain", other.V6.String()), "192.0.2.2 is out of reach"))
	awaitRole(t, a.Start(t), ctrl.Master)
	for _, w := range []*lab.Weir{a, b} {
		lab.Eventually(t, func() error {
			return lab.Contains(w.Run(t, "status", "-o", "json"), "\"drainedBackends\": [\n    \"2001:db8:1::12\"\n  ]")
		})
	}
	lab.Eventually(t, func() error { return lab.Equal("backends in use", used(), 2) })
}

func refusesToDrain(t *testing.T, w *lab.Weir) {
	t.Helper()
	output, err := w.Host.Try(t, binary, "drain", "--state-dir", w.StateDir)
	lab.Check(t, lab.Equal("the drain fails", err != nil, true))
	lab.Check(t, lab.Contains(output, "last serving appliance", "--force"))
	lab.Check(t, lab.Equal("ready", w.Status(t).Ready, true))
}

func TestTheLastOfAPairIsNotDrained(t *testing.T) {
	p := newPair(t, 1)
	a, b := p.both([]lab.Addrs{p.VIP, gateway}, "vips:", entries(p.VIP, "", p.Backends...))
	b.Run(t, "drain")
	refusesToDrain(t, a)
	group := a.Status(t).Groups[0]
	lab.Check(t, lab.Equal("it has been master throughout", group.Role == ctrl.Master && group.Takeovers == 1, true))
	p.dial(p.VIP)

	b.Run(t, "undrain")
	awaitRole(t, b, ctrl.Backup)
	a.Run(t, "drain")
	lab.Check(t, lab.Equal("its successor", b.Status(t).Groups[0].Role, ctrl.Master))
	refusesToDrain(t, b)

	t.Log("A backup whose master has just died is the last too.")
	a.Run(t, "undrain")
	awaitRole(t, a, ctrl.Master)
	a.Kill()
	refusesToDrain(t, b)
	awaitRole(t, b, ctrl.Master)
	b.Run(t, "drain", "--force")
	awaitRole(t, b, ctrl.Idle)
}

func TestTheLastOfItsPeersIsNotDrainedWithoutVRRP(t *testing.T) {
	p := newPair(t, 1)
	vips := "vips:\n" + entries(p.VIP, "", p.Backends...)
	a, b := p.start(p.a, p.sync(), vips), p.start(p.b, p.sync(), vips)
	peerServes := func(w *lab.Weir, want bool) {
		lab.Eventually(t, func() error {
			return lab.Equal("its peer serves", w.Status(t).FlowSync.Peers[0].Serving, want)
		})
	}
	peerServes(a, true)
	a.Run(t, "drain")
	refusesToDrain(t, b)
	a.Run(t, "undrain")
	peerServes(b, true)
	a.Kill()
	peerServes(b, false)
	refusesToDrain(t, b)
}

func TestADrainTakesEffectOnAFullDisk(t *testing.T) {
	p := newPair(t, 2)
	w := p.a.NewWeir(t, binary, file("vips:", entries(p.VIP, "", p.Backends...)))
	w.StateDir = filepath.Join(p.a.Mount(t, "tmpfs", "size=64k"), "state")
	w.Start(t).AwaitBackend(t, p.Backends[1].Machine, ctrl.Healthy)
	ballast := filepath.Join(w.StateDir, "ballast")
	lab.Check(t, lab.Contains(fmt.Sprint(os.WriteFile(ballast, make([]byte, 1<<20), 0o600)), "no space"))

	lab.Check(t, lab.Contains(w.Run(t, "drain", p.Backends[0].V4.String()), "will not outlast a restart", "no space"))
	lab.Check(t, lab.Equal("backends in use", len(p.Client.Shares(t, "tcp", echo(p.VIP.V4), 30)), 1))
	lab.Check(t, lab.Contains(w.Run(t, "drain"), "will not outlast a restart"))
	lab.Check(t, lab.Equal("phase", w.Status(t).Drain, ctrl.Drained))

	t.Log("It is saved once there is room.")
	lab.Check(t, os.Remove(ballast))
	lab.Eventually(t, func() error {
		text, _ := os.ReadFile(filepath.Join(w.StateDir, "drain.json"))
		return lab.Contains(string(text), `"appliance":true`, "192.0.2.11")
	})
}
