package failover

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weir-lb/weir/bench/lab"
	"github.com/weir-lb/weir/ctrl"
	"github.com/weir-lb/weir/ctrl/model"
)

const (
	many = 1000
	few  = 150
)

func TestEveryRowOfTheManualIsToldHere(t *testing.T) {
	_, table, _ := strings.Cut(read(t, "../../docs/high-availability.md"), "|---|---|---|---|---|\n")
	table, _, _ = strings.Cut(table, "\n\n")
	for row := range strings.Lines(table) {
		lab.Check(t, lab.Contains(read(t, "survival_test.go"), fmt.Sprintf("outlasts(%q)", strings.TrimSpace(strings.Split(row, "|")[1]))))
	}
	lab.Check(t, lab.Equal("rows", strings.Count(table, "\n") > 5, true))
}

func TestRestarts(t *testing.T) {
	s := newSite(t, lab.OnLAN(2))
	bpfDir := "bpfDir: " + s.a.BPFDir(t)
	w := s.healthy(s.start(s.a, bpfDir, s.vips))
	s.gather(many, nil)

	w.Stop(t)
	w.Start(t)
	s.outlasts("A stop and a start")

	w.Kill()
	lab.WriteFile(t, w.Config, file(bpfDir, "maxFlows: 50000", s.vips))
	w.Start(t)
	w.Kill()
	w.Start(t)
	s.outlasts("A crash and a start")
	for _, v := range w.VIPs(t) {
		lab.Check(t, lab.Equal(v.Key().String()+" counts its flows", v.Flows >= many/uint64(len(kinds))/2 && v.FlowsOpened == 0, true))
	}

	w.Stop(t)
	lab.WriteFile(t, w.Config, file("persist: false", bpfDir, s.vips))
	s.healthy(w.Start(t))
	s.outlasts("A restart with `persist: false`, or after Ctrl-C")
}

func TestFailovers(t *testing.T) {
	s := newSite(t, gateway)
	a := s.healthy(s.start(s.a, s.group(150), s.sync(), s.vips))
	is(t, a, ctrl.Master)
	s.gather(many, nil)
	b := s.healthy(s.start(s.b, s.group(100), s.sync(), s.vips))
	follows(t, b)
	var idle []*lab.Conn
	for _, k := range kinds {
		idle = append(idle, s.Client.Dial(t, "tcp", echo(k.vip.V4)), s.Client.Dial(t, "tcp", echo(k.vip.V6)))
	}
	lab.Eventually(t, func() error { // a crash loses the flows that have yet to be sent
		same := func(own, copied ctrl.VIPStatus) bool { return own.Flows == copied.Flows }
		return lab.Equal("the standby has every VIP's flows", slices.EqualFunc(a.VIPs(t), b.VIPs(t), same), true)
	})
	// Each time, the standby opens flows that the other has yet to hear of.
	takesOver := func() {
		is(t, b, ctrl.Master)
		s.gather(1, nil)
	}
	comesBack := func() {
		is(t, a, ctrl.Master)
		is(t, b, ctrl.Backup)
		follows(t, s.healthy(a))
		follows(t, b)
	}

	a.Kill()
	takesOver()
	s.outlasts("The master crashes")
	a.Start(t)
	comesBack()
	s.outlasts("Failback")

	a.Signal(t, syscall.SIGSTOP)
	takesOver()
	s.outlasts("The master freezes, and thaws")
	says(t, b, "connecting") // so the thaw begins with a copy
	hurried := s.Client.Dial(t, "udp", echo(s.VIP.V4))
	a.Signal(t, syscall.SIGCONT)
	for seen, end := hurried.Seen, time.Now().Add(time.Second); time.Now().Before(end); {
		_ = hurried.TryEcho(1, 50*time.Millisecond)
		lab.Check(t, lab.Equal("the source of a flow that began meanwhile", hurried.Seen, seen))
	}
	comesBack()
	s.outlasts("The master freezes, and thaws")

	s.LAN.Sh(t, "ip link set dev balancer down")
	takesOver()
	is(t, a, ctrl.Idle)
	s.outlasts("The master's link is cut, and mended")
	s.LAN.Sh(t, "ip link set dev balancer up")
	comesBack()
	s.outlasts("The master's link is cut, and mended")

	s.LAN.Sh(t, "ip link set dev balancer nomaster")
	takesOver()
	says(t, a, "master", "lowest priority")
	s.LAN.Sh(t, "ip link set dev balancer master bridge0")
	s.outlasts("A partition heals")
	comesBack()
	s.outlasts("A partition heals")

	a.Stop(t)
	takesOver()
	a.Start(t)
	comesBack()
	a.Run(t, "drain")
	takesOver()
	s.outlasts("A stop or a drain of the master")
	for _, conn := range idle {
		conn.Echo(t, 100)
	}
}

func TestFailoverWithoutFlowSync(t *testing.T) {
	s := newSite(t, gateway)
	a, b := s.healthy(s.start(s.a, s.group(150), s.vips)), s.healthy(s.start(s.b, s.group(100), s.vips))
	is(t, a, ctrl.Master)
	s.gather(few, nil)
	a.Kill()
	is(t, b, ctrl.Master)
	s.outlasts("Any failover without flow sync")
}

// route has the router send every VIP to one machine, as its hash would each flow.
func (s *site) route(via lab.Machine) {
	for _, k := range kinds {
		s.Router.Sh(s.t, fmt.Sprintf("ip route replace %s via %s", k.vip.V4, via.V4), fmt.Sprintf("ip route replace %s via %s", k.vip.V6, via.V6))
	}
}

func scalesOut(k kind) bool { return k.mode != model.NAT }

func TestECMP(t *testing.T) {
	s := newSite(t, gateway)
	s.route(s.a)
	a, b := s.healthy(s.start(s.a, s.sync(), s.vips)), s.healthy(s.start(s.b, s.sync(), s.vips))
	follows(t, b)
	s.gather(few, scalesOut)
	s.route(s.b)
	s.outlasts("Under ECMP, a flow moves between living appliances")

	a.Kill()
	s.outlasts("Under ECMP, a flow's first appliance dies")
}

func TestECMPWithoutFlowSync(t *testing.T) {
	s := newSite(t, gateway)
	s.route(s.a)
	s.healthy(s.start(s.a, s.vips))
	s.healthy(s.start(s.b, s.vips))
	s.gather(few, scalesOut)
	s.route(s.b)
	s.outlasts("Under ECMP without flow sync, a flow moves")
}
