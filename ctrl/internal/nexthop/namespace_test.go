package nexthop

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/vishvananda/netlink"

	"github.com/weir-lb/weir/fastpath"
)

const inNamespace = "WEIR_TEST_NAMESPACE"

// TestMain starts again in a network namespace of its own, since a Watcher's goroutines could not be held in one.
func TestMain(m *testing.M) {
	if os.Getenv(inNamespace) != "" {
		os.Exit(m.Run())
	}
	again := exec.Command("/proc/self/exe", os.Args[1:]...)
	again.Env = append(os.Environ(), inNamespace+"=1")
	again.Stdout, again.Stderr = os.Stdout, os.Stderr
	again.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Pdeathsig: syscall.SIGKILL}
	if err := again.Run(); err != nil {
		slog.Error("tests in a network namespace, which needs root", "error", err)
		os.Exit(1)
	}
}

// A card is a Datapath with one interface.
type card struct {
	resetting atomic.Bool
}

const cardIndex = 10

func (*card) Interfaces() []fastpath.InterfaceStats {
	return []fastpath.InterfaceStats{{Name: "eth0", Ifindex: cardIndex}}
}

func (*card) InterfacesChanged() <-chan struct{} { return nil }

func (c *card) ResettingUntil(int) time.Time {
	if c.resetting.Load() {
		return time.Now().Add(time.Hour)
	}
	return time.Time{}
}

func sh(t *testing.T, script string) {
	t.Helper()
	if output, err := exec.Command("sh", "-ec", script).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
}

var addr = netip.MustParseAddr

var (
	own     = addr("192.0.2.2")
	gateway = addr("192.0.2.1")
	backend = addr("192.0.2.11")
	distant = addr("198.51.100.11")
)

// addCard makes eth0, a veth whose other end is "switch", and runs commands. Nobody answers on that link, and the
// kernel soon gives up asking.
func addCard(t *testing.T, commands ...string) {
	t.Helper()
	sh(t, "ip link add eth0 index 10 up type veth peer name switch index 11")
	sh(t, "ip link set switch up; ip link set lo up")
	t.Cleanup(func() { sh(t, "ip link del eth0 || true") })
	sh(t, "ip ntable change name arp_cache dev eth0 retrans 20")
	sh(t, strings.Join(commands, "\n"))
}

// answer stands in for a neighbour's ARP reply, with a MAC that ends in n.
func answer(t *testing.T, neighbour netip.Addr, n byte) [6]byte {
	t.Helper()
	sh(t, fmt.Sprintf("ip neigh replace %s dev eth0 lladdr 02:00:00:00:00:%02x nud reachable", neighbour, n))
	return [6]byte{2, 5: n}
}

// A watch is a running Watcher, and the sum of its reports.
type watch struct {
	*Watcher
	t     *testing.T
	stop  context.CancelFunc
	seen  Host
	paths map[netip.Addr]Path
}

func startWatching(t *testing.T, c *card) *watch {
	t.Helper()
	ctx, stop := context.WithCancel(t.Context())
	w, host, err := Watch(ctx, c, slog.New(slog.DiscardHandler))
	if err != nil {
		stop()
		t.Fatal(err)
	}
	t.Cleanup(w.Wait)
	return &watch{Watcher: w, t: t, stop: stop, seen: host, paths: make(map[netip.Addr]Path)}
}

func (w *watch) link() Link { return w.seen.Links[0] }

func (w *watch) await(what string, holds func() bool) {
	w.t.Helper()
	timeout := time.After(20 * time.Second)
	for !holds() {
		select {
		case report := <-w.Reports():
			if report.Host != nil {
				w.seen = *report.Host
			}
			maps.Copy(w.paths, report.Paths)
		case <-timeout:
			w.t.Fatalf("no report that %s:\n%+v\n%+v\n%+v", what, w.link(), w.seen.Routes, w.paths)
		}
	}
}

func (w *watch) awaitPath(to netip.Addr, what string, holds func(Path) bool) {
	w.t.Helper()
	w.await(what, func() bool { return holds(w.paths[to]) })
}

// steppedWatcher returns a Watcher without a goroutine, which reads only when reread is called.
func steppedWatcher(t *testing.T, watched ...netip.Addr) (w *Watcher, reread func()) {
	t.Helper()
	kernel, err := netlink.NewHandle(syscall.NETLINK_ROUTE)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(kernel.Close)
	w = newWatcher(kernel, new(card))
	w.log = slog.New(slog.DiscardHandler)
	for _, dest := range watched {
		w.dests[dest] = new(destination)
	}
	reread = func() {
		t.Helper()
		w.stale.all = true
		if err := w.readFirst(t.Context()); err != nil {
			t.Fatal(err)
		}
		w.lookUpSome()
	}
	reread()
	return w, reread
}
