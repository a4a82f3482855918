package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weir-lb/weir/bench/lab"
	"github.com/weir-lb/weir/ctrl"
	"github.com/weir-lb/weir/ctrl/model"
)

// counter reads one of a host's SNMP counters.
func counter(t *testing.T, h *lab.Host, name string) (n int) {
	t.Helper()
	_, err := fmt.Sscan(h.Sh(t, "nstat -asz "+name+" | awk 'NR == 2 {print $2}'"), &n)
	lab.Check(t, err)
	return n
}

func TestATCPProbeNeverReachesAccept(t *testing.T) {
	t.Parallel()
	for _, mode := range []model.Mode{model.FullNAT, model.NAT, model.DSR, model.DSRGRE} {
		t.Run(string(mode), func(t *testing.T) {
			t.Parallel()
			l := lab.NewFor(t, mode, binary, lab.Options{Backends: 1})
			b := l.Backends[0]
			var accepted atomic.Int32
			listener := listen(t, b)
			defer listener.Close()
			go func() {
				for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
					accepted.Add(1)
					_ = conn.Close()
				}
			}()

			vips := strings.ReplaceAll(vip(l.VIP, "mode: "+string(mode), b), "7000", "9000")
			w := start(t, l, file("healthCheck: {interval: 10ms, timeout: 2s}", vips))
			w.AwaitBackend(t, b.Machine, ctrl.Healthy)
			lab.Eventually(t, func() error {
				return lab.Equal("forty handshakes were reset", counter(t, b.Host, "TcpExtEmbryonicRsts") >= 40, true)
			})
			lab.Check(t, lab.Equal("connections accepted", accepted.Load(), 0))
		})
	}
}

func TestProbesThatHangHoldUpNoOtherVIP(t *testing.T) {
	t.Parallel()
	// They outnumber the probes that may be in flight, or the DSR prober's ports. None times out before the test would.
	for mode, silent := range map[model.Mode]struct{ vips, backends int }{
		model.FullNAT: {2, 600},
		model.DSRIPIP: {4100, 4100},
	} {
		t.Run(string(mode), func(t *testing.T) {
			t.Parallel()
			l := lab.NewFor(t, mode, binary, lab.Options{Backends: 1})
			b, key := l.Backends[0], "mode: "+string(mode)
			others := l.SilentVIPs(t, silent.vips, silent.backends, key+", healthCheck: {timeout: 1m}")
			w := l.Balancer.NewWeir(t, binary, file(quickProbes, others, vip(l.VIP, key, b))).Start(t)
			lab.Eventually(t, func() error {
				return lab.Equal("all are in flight", descriptors(t, w) > silent.backends, true)
			})

			b.StopListening()
			logs(t, w, `"backend unhealthy" vip=`+echo(l.VIP.V4).String())
			b.Listen(t)
			logs(t, w, `"backend healthy" vip=`+echo(l.VIP.V4).String())
		})
	}
}

func TestABackendStaysHealthyWhileTheMachineHasNoDescriptors(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Options{Backends: 1})
	w := start(t, l, file("healthCheck: {interval: 10ms, timeout: 2s, failThreshold: 1}", vip(l.VIP, "", l.Backends...)))
	var limit unix.Rlimit
	lab.Check(t, unix.Prlimit(w.PID(), unix.RLIMIT_NOFILE, nil, &limit))
	lab.Check(t, unix.Prlimit(w.PID(), unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 3, Max: limit.Max}, nil))
	logs(t, w, "cannot send some probes")
	l.Client.Dial(t, "tcp", echo(l.VIP.V4))

	lab.Check(t, unix.Prlimit(w.PID(), unix.RLIMIT_NOFILE, &limit, nil))
	w.AwaitBackend(t, l.Backends[0].Machine, ctrl.Healthy)
	lab.Check(t, lab.Equal("it was unhealthy", strings.Contains(w.Output(), "backend unhealthy"), false))
}

func TestAFreezePastTheTimeoutFailsNoBackend(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Options{Backends: 1})
	b := l.Backends[0]
	var (
		pid      atomic.Int64
		requests atomic.Int32
	)
	// The server freezes the appliance in the middle of its third probe, which it never answers.
	freeze := func(_ http.ResponseWriter, r *http.Request) {
		if pid.Load() == 0 {
			return
		}
		request := requests.Add(1)
		if request != 3 {
			return
		}
		stopped := syscall.Kill(int(pid.Load()), syscall.SIGSTOP)
		time.Sleep(4 * time.Second)
		if err := errors.Join(stopped, syscall.Kill(int(pid.Load()), syscall.SIGCONT)); err != nil {
			t.Error(err)
		}
		<-r.Context().Done()
	}
	server := &http.Server{ReadHeaderTimeout: lab.Patience, Handler: http.HandlerFunc(freeze)}
	listener := listen(t, b)
	go func() { _ = server.Serve(listener) }()
	defer server.Close()

	const probe = "healthCheck: {type: http, port: 9000, interval: 20ms, timeout: 3s, failThreshold: 1}"
	w := start(t, l,
		file("", fmt.Sprintf("- {address: %s, port: 7000, backends: [{address: %s}], %s}\n", l.VIP.V4, b.V4, probe)))
	pid.Store(int64(w.PID()))
	lab.Eventually(t, func() error { return lab.Equal("probes went on", requests.Load() > 6, true) })
	lab.Check(t, lab.Equal("it was unhealthy", strings.Contains(w.Output(), "backend unhealthy"), false))
}
