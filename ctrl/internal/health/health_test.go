package health

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir-lb/weir/ctrl/model"
)

func TestThresholds(t *testing.T) {
	for results, want := range map[string]string{
		"+--+--":  "++++++",
		"+---+":   "+++--",
		"-+-++--": "----+++",
	} {
		var (
			tally tally
			got   string
		)
		for _, result := range results {
			tally.add(map[rune]error{'-': errors.New("refused")}[result], model.Timing{FailThreshold: 3, SuccessThreshold: 2})
			got += map[bool]string{true: "+", false: "-"}[tally.Healthy]
			if tally.Healthy != (tally.Reason == "") {
				t.Errorf("%s: %+v", results, tally)
			}
		}
		if got != want {
			t.Errorf("%s gave %s, want %s", results, got, want)
		}
	}
}

func TestPausesAreJittered(t *testing.T) {
	for first, bounds := range map[bool][2]time.Duration{true: {0, 1000}, false: {900, 1100}} {
		var pauses []time.Duration
		for range 2000 {
			pauses = append(pauses, pause(1000, first))
		}
		if least, most := slices.Min(pauses), slices.Max(pauses); least < bounds[0] || least > bounds[0]+50 || most > bounds[1] || most < bounds[1]-50 {
			t.Errorf("pauses from %d to %d, want %d", least, most, bounds)
		}
	}
}

func httpProbe(addr net.Addr, path string, timeout time.Duration) Probe {
	check := model.HealthCheck{Type: model.ProbeHTTP, Path: path, Timing: model.Timing{Interval: time.Hour, Timeout: timeout}}
	return Probe{Addr: netip.MustParseAddrPort(addr.String()), Check: check.WithDefaults(model.TCP)}
}

func TestABackendThatAcceptsAndSaysNothingTimesOut(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	if err := httpProbe(listener.Addr(), "/", 20*time.Millisecond).run(t.Context(), nil); !strings.Contains(fmt.Sprint(err), "no answer in 20ms") {
		t.Fatal(err)
	}
}

func TestManyProbesShareFewSockets(t *testing.T) {
	var open, peak atomic.Int32
	release := make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		if n := open.Add(1); n > maxRunning {
			peak.Store(n)
		} else if n == maxRunning && peak.CompareAndSwap(0, n) {
			close(release)
		}
		<-release
		open.Add(-1)
	}))
	defer server.Close()

	p := NewProber(t.Context())
	for i := range 3 * maxRunning {
		p.Start(httpProbe(server.Listener.Addr(), fmt.Sprint("/", i), 30*time.Second), Verdict{}, netip.Addr{})
	}
	for range 3 * maxRunning {
		if r := <-p.Results(); !r.Verdict.Healthy {
			t.Errorf("%+v", r)
		}
	}
	if peak.Load() != maxRunning {
		t.Fatalf("%d probes at once", peak.Load())
	}
}

func TestNewProbesThatHangDelayNoOther(t *testing.T) {
	var status atomic.Int32
	status.Store(http.StatusOK)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/" {
			<-r.Context().Done()
		}
		w.WriteHeader(int(status.Load()))
	}))
	t.Cleanup(server.Close)
	p, serving := NewProber(t.Context()), httpProbe(server.Listener.Addr(), "/", time.Hour)
	serving.Check.Interval = 10 * time.Millisecond
	p.Start(serving, Verdict{}, netip.Addr{})
	<-p.Results()

	for i := range 2 * maxRunning {
		p.Start(httpProbe(server.Listener.Addr(), fmt.Sprint("/", i), time.Hour), Verdict{}, netip.Addr{})
	}
	for _, next := range []int32{500, 200, 500} {
		status.Store(next)
		if r := <-p.Results(); r.Probe != serving || r.Verdict.Healthy != (next == 200) {
			t.Fatalf("%+v", r)
		}
	}
}

func TestOwnersTakeTurnsInALane(t *testing.T) {
	var l lane
	for _, owner := range []string{"::1", "::1", "::1", "::2"} {
		l.push(&task{owner: netip.MustParseAddr(owner)})
	}
	var order []netip.Addr
	for next := l.pop(); next != nil; next = l.pop() {
		order = append(order, next.owner)
	}
	if fmt.Sprint(order) != "[::1 ::2 ::1 ::1]" || len(l.due) > 0 {
		t.Fatal(order, l.due)
	}
}
