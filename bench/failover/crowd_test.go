package failover

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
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

// Under leastConnections, no hash can stand in for a flow that was lost.
var kinds = []kind{
	{model.FullNAT, model.LeastConnections, 0, lab.OnLAN(100)}, {model.NAT, model.LeastConnections, 1, lab.OnLAN(101)},
	{model.DSR, model.Maglev, 2, lab.OnLAN(102)}, {model.DSRIPIP, model.Maglev, 2, lab.OnLAN(103)}, {model.DSRGRE, model.Maglev, 2, lab.OnLAN(104)},
	{model.DSR, model.LeastConnections, 3, lab.OnLAN(105)}, {model.DSRIPIP, model.LeastConnections, 3, lab.OnLAN(106)}, {model.DSRGRE, model.LeastConnections, 3, lab.OnLAN(107)},
}

var gateway, groupSNAT = lab.OnLAN(99), lab.OnLAN(98)

// A site serves all kinds at once, each from two backends.
type site struct {
	*pair
	vips  string
	crowd []*member
}

// newSite gives the nat backends a gateway.
func newSite(t *testing.T, via lab.Addrs) *site {
	s := &site{pair: newPair(t, 2), vips: "healthCheck: {interval: 500ms, timeout: 3s}\nvips:\n"}
	var routed, distant []*lab.Backend
	rear := s.AddRear(t)
	for i := range 2 {
		near, far := lab.Serve(t, s.Join(t, fmt.Sprint("routed", i), lab.OnLAN(21+i), 1)), lab.Serve(t, rear.NewMachine(t, fmt.Sprint("distant", i), lab.Rear(11+i), 1))
		near.RouteVia(t, via)
		far.RouteVia(t, lab.Rear(1))
		far.Decap(t, binary, "--sources", s.a.List()+","+s.b.List(), "--vips", "192.0.2.100-192.0.2.107,2001:db8:1::100-2001:db8:1::107")
		routed, distant = append(routed, near), append(distant, far)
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
		// The first of a crowd are silent until the last has come.
		s.vips += entries(k.vip, fmt.Sprintf("mode: %s, algorithm: %s, timeouts: {idle: 10m}", k.mode, k.algorithm), backends...)
	}
	return s
}

func (s *site) group(priority int) string {
	addrs := []lab.Addrs{gateway}
	for _, k := range kinds {
		addrs = append(addrs, k.vip)
	}
	return group(priority, "snatAddresses: "+quoted(groupSNAT), addrs...)
}

// healthy waits until all backends are, so that both of each VIP get flows.
func (s *site) healthy(w *lab.Weir) *lab.Weir {
	s.t.Helper()
	lab.Eventually(s.t, func() error {
		status := w.Status(s.t)
		return lab.Equal("healthy backends", status.HealthyBackends, status.Backends)
	})
	return w
}

// A member is one connection or UDP flow, which keeps exchanging data.
type member struct {
	kind
	network string

	mu      sync.Mutex
	carried time.Time // when its last good exchange began
	err     error
}

// gather adds at least n of each protocol, of the kinds that are wanted.
func (s *site) gather(n int, wanted func(kind) bool) {
	s.t.Helper()
	ctx, stop := context.WithCancel(context.Background())
	var opened []func()
	for len(opened) < 2*n {
		for _, k := range kinds {
			for _, network := range []string{"tcp", "udp"} {
				for _, addr := range k.vip.Both() {
					if wanted != nil && !wanted(k) {
						continue
					}
					m, conn := &member{kind: k, network: network}, s.Client.Dial(s.t, network, echo(addr))
					conn.Echo(s.t, 1)
					s.crowd, opened = append(s.crowd, m), append(opened, func() { m.chat(ctx, conn) })
				}
			}
		}
	}
	s.t.Cleanup(stop)
	for _, chat := range opened {
		go chat()
	}
}

func (m *member) chat(ctx context.Context, conn *lab.Conn) {
	backend, seen, patience := conn.Backend, conn.Seen, time.Hour
	if m.network == "udp" {
		patience = 500 * time.Millisecond
	}
	for ctx.Err() == nil {
		time.Sleep(500*time.Millisecond + rand.N(time.Second))
		began, err := time.Now(), conn.TryEcho(100, patience)
		if lab.TimedOut(err) && m.network == "udp" {
			continue
		}
		if err == nil && (conn.Backend != backend || conn.Seen != seen) {
			err = fmt.Errorf("it went from %s at %s to %s at %s", seen, backend, conn.Seen, conn.Backend)
		}
		m.mu.Lock()
		m.carried, m.err = began, err
		m.mu.Unlock()
		if err != nil {
			return
		}
	}
}

func (m *member) carriedSince(t time.Time) (bool, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.err == nil && m.carried.After(t), m.err
}

// promise returns the cells of an event's row in the manual.
func promise(t *testing.T, event string) (cells []string) {
	t.Helper()
	_, row, found := strings.Cut(read(t, "../../docs/high-availability.md"), "\n| "+event+" |")
	if !found {
		t.Fatalf("the manual has no row %q", event)
	}
	row, _, _ = strings.Cut(row, "|\n")
	return strings.Fields(strings.ReplaceAll(row, "|", " "))
}

// outlasts holds the crowd to what the manual says of an event, and sends home those who were not to survive it.
func (s *site) outlasts(event string) {
	s.t.Helper()
	cells, now := promise(s.t, event), time.Now()
	var survivors, rest []*member
	for _, m := range s.crowd {
		if cells[m.column] == "yes" {
			survivors = append(survivors, m)
		} else {
			rest = append(rest, m)
		}
	}
	lab.Within(s.t, 2*lab.Patience, func() error { // TCP backs off
		var errs []error
		for _, m := range survivors {
			ok, err := m.carriedSince(now)
			if err != nil {
				s.t.Fatalf("%s: %s under %s by %s: %v", event, m.network, m.mode, m.algorithm, err)
			} else if !ok && len(errs) < 5 {
				errs = append(errs, fmt.Errorf("%s: %s under %s by %s is stuck", event, m.network, m.mode, m.algorithm))
			}
		}
		return errors.Join(errs...)
	})

	if len(rest) > 0 {
		time.Sleep(time.Until(now.Add(3 * time.Second))) // twice as long as any of them pauses
	}
	lost := make(map[kind]bool)
	for _, m := range rest {
		ok, _ := m.carriedSince(now)
		lost[m.kind] = lost[m.kind] || !ok
	}
	for k, some := range lost {
		lab.Check(s.t, lab.Equal(fmt.Sprintf("%s: some are lost under %s by %s", event, k.mode, k.algorithm), some, true))
	}
	s.crowd = survivors
}
