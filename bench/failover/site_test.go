package failover

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/weir-lb/weir/bench/lab"
	"github.com/weir-lb/weir/ctrl/model"
)

// A kind is a VIP, and its column in the manual's table.
type kind struct {
	mode      model.Mode
	algorithm model.Algorithm
	column    int
	vip       lab.Addrs
}

func (k kind) String() string { return fmt.Sprint(k.mode, " by ", k.algorithm) }

// Under leastConnections, no hash can stand in for a flow that was lost.
var kinds = []kind{
	{model.FullNAT, model.LeastConnections, 0, lab.OnLAN(100)},
	{model.NAT, model.LeastConnections, 1, lab.OnLAN(101)},
	{model.DSR, model.Maglev, 2, lab.OnLAN(102)},
	{model.DSRIPIP, model.Maglev, 2, lab.OnLAN(103)},
	{model.DSRGRE, model.Maglev, 2, lab.OnLAN(104)},
	{model.DSR, model.LeastConnections, 3, lab.OnLAN(105)},
	{model.DSRIPIP, model.LeastConnections, 3, lab.OnLAN(106)},
	{model.DSRGRE, model.LeastConnections, 3, lab.OnLAN(107)},
}

var gateway, groupSNAT = lab.OnLAN(99), lab.OnLAN(98)

// A site serves all kinds at once, each from two backends.
// Its files set no timer, so VRRP, health checks and flows all have their defaults.
type site struct {
	*pair
	vips          string
	first, second *lab.Weir // on the machines a and b
	flows         []*flow
	idle          []*lab.Conn // silent until the end
}

// newSite gives the nat backends a gateway.
func newSite(t *testing.T, via lab.Addrs) *site {
	const allVIPs = "192.0.2.100-192.0.2.107,2001:db8:1::100-2001:db8:1::107"
	s := &site{pair: newPair(t, 2), vips: "vips:\n"}
	var routed, distant []*lab.Backend
	rear := s.AddRear(t)
	for i := range 2 {
		near := lab.Serve(t, s.Join(t, fmt.Sprint("routed", i), lab.OnLAN(21+i), 1))
		near.RouteVia(t, via)
		routed = append(routed, near)

		far := lab.Serve(t, rear.NewMachine(t, fmt.Sprint("distant", i), lab.Rear(11+i), 1))
		far.RouteVia(t, lab.Rear(1))
		far.Decap(t, binary, "--sources", s.a.List()+","+s.b.List(), "--vips", allVIPs)
		distant = append(distant, far)
	}
	for _, k := range kinds {
		backends := s.Backends
		if k.mode == model.NAT {
			backends = routed
		} else if k.mode.Tunnels() {
			backends = distant
		}
		for _, b := range backends {
			if k.mode.IsDSR() {
				b.AcceptVIP(t, k.vip)
			}
		}
		s.vips += entries(k.vip, fmt.Sprintf("mode: %s, algorithm: %s", k.mode, k.algorithm), backends...)
	}
	return s
}

// group is a VRRP group with the gateway and every VIP.
func (s *site) group(priority int) string {
	addrs := []lab.Addrs{gateway}
	for _, k := range kinds {
		addrs = append(addrs, k.vip)
	}
	return fmt.Sprintf("vrrpInstances: [{id: 7, priority: %d, virtualIPAddresses: %s, snatAddresses: %s}]",
		priority, quoted(addrs...), quoted(groupSNAT))
}

// startHealthy starts an appliance with the site's VIPs and further lines, and waits for its backends.
func (s *site) startHealthy(m lab.Machine, lines ...string) *lab.Weir {
	s.t.Helper()
	w := s.start(m, append(lines, s.vips)...)
	s.awaitHealthy(w)
	return w
}

// awaitHealthy waits until all backends are healthy, so that both of each VIP get flows.
func (s *site) awaitHealthy(w *lab.Weir) {
	s.t.Helper()
	lab.Eventually(s.t, func() error {
		status := w.Status(s.t)
		return lab.Equal("healthy backends", status.HealthyBackends, status.Backends)
	})
}

// route has the router send every VIP to one machine, as its hash would each flow.
func (s *site) route(via lab.Machine) {
	for _, k := range kinds {
		for _, addr := range k.vip.Both() {
			s.Router.Sh(s.t, fmt.Sprintf("ip route replace %s via %s", addr, via.Like(addr)))
		}
	}
}

// A flow is one TCP connection or UDP flow, which keeps exchanging data.
type flow struct {
	kind
	network string

	mu       sync.Mutex
	lastEcho time.Time // when the last exchange that got an answer began
	err      error
}

// A flow waits for between these times before each exchange.
const shortestPause, longestPause = 500 * time.Millisecond, 1500 * time.Millisecond

// openFlows adds at least n flows of each protocol, spread over some kinds.
func (s *site) openFlows(n int, kinds []kind) {
	s.t.Helper()
	for goal := len(s.flows) + 2*n; len(s.flows) < goal; {
		for _, k := range kinds {
			for _, network := range []string{"tcp", "udp"} {
				for _, addr := range k.vip.Both() {
					conn := s.Client.Dial(s.t, network, echo(addr))
					conn.Echo(s.t, 1)
					f := &flow{kind: k, network: network}
					s.flows = append(s.flows, f)
					go f.exchange(conn)
				}
			}
		}
	}
}

// openIdle opens a TCP connection to each VIP, which says nothing until expectIdleOpen.
func (s *site) openIdle() {
	s.t.Helper()
	for _, k := range kinds {
		for _, addr := range k.vip.Both() {
			s.idle = append(s.idle, s.Client.Dial(s.t, "tcp", echo(addr)))
		}
	}
}

func (s *site) expectIdleOpen() {
	s.t.Helper()
	for _, conn := range s.idle {
		conn.Echo(s.t, 100)
	}
}

// exchange echoes until the flow is lost, or the end of the test closes its socket.
func (f *flow) exchange(conn *lab.Conn) {
	backend, seen := conn.Backend, conn.Seen
	timeout := time.Hour
	if f.network == "udp" {
		timeout = 500 * time.Millisecond
	}
	for {
		time.Sleep(shortestPause + rand.N(longestPause-shortestPause))
		began := time.Now()
		err := conn.TryEcho(100, timeout)
		if lab.TimedOut(err) && f.network == "udp" {
			continue
		}
		if err == nil && (conn.Backend != backend || conn.Seen != seen) {
			err = fmt.Errorf("it went from %s at %s to %s at %s", seen, backend, conn.Seen, conn.Backend)
		}
		f.mu.Lock()
		f.lastEcho = began
		f.err = err
		f.mu.Unlock()
		if err != nil {
			return
		}
	}
}

func (f *flow) echoedSince(t time.Time) (bool, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.err == nil && f.lastEcho.After(t), f.err
}

// expectSurvival checks the flows against what the manual says of an event, and keeps those that were to survive it.
func (s *site) expectSurvival(event string) {
	s.t.Helper()
	cells, found := survivalTable(s.t)[event]
	if !found {
		s.t.Fatalf("the manual has no row %q", event)
	}
	var survivors, rest []*flow
	for _, f := range s.flows {
		if cells[f.column] == "yes" {
			survivors = append(survivors, f)
		} else {
			rest = append(rest, f)
		}
	}
	now := time.Now()
	s.expectAllEcho(event, survivors, now)
	s.expectSomeLost(event, rest, now)
	s.flows = survivors
}

func (s *site) expectAllEcho(event string, flows []*flow, since time.Time) {
	s.t.Helper()
	lab.Within(s.t, 3*lab.Patience, func() error { // TCP backs off
		var errs []error
		for _, f := range flows {
			echoed, err := f.echoedSince(since)
			if err != nil {
				s.t.Fatalf("%s: %s under %s: %v", event, f.network, f.kind, err)
			}
			if !echoed && len(errs) < 5 {
				errs = append(errs, fmt.Errorf("%s: %s under %s is stuck", event, f.network, f.kind))
			}
		}
		return errors.Join(errs...)
	})
}

// expectSomeLost shows that the manual says "no" only where it must.
func (s *site) expectSomeLost(event string, flows []*flow, since time.Time) {
	s.t.Helper()
	if len(flows) > 0 {
		time.Sleep(time.Until(since.Add(2 * longestPause)))
	}
	lost := make(map[kind]bool)
	for _, f := range flows {
		echoed, _ := f.echoedSince(since)
		lost[f.kind] = lost[f.kind] || !echoed
	}
	for k, some := range lost {
		lab.Check(s.t, lab.Equal(fmt.Sprintf("%s: some are lost under %s", event, k), some, true))
	}
}
