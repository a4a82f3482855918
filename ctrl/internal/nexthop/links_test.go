package nexthop

import (
	"log/slog"
	"os"
	"os/exec"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/weir-lb/weir/fastpath"
)

const inNamespace = "WEIR_TEST_NAMESPACE"

// TestMain starts again in a network namespace of its own, since a Watcher's goroutines could not be held in one.
func TestMain(m *testing.M) {
	if os.Getenv(inNamespace) != "" {
		os.Exit(m.Run())
	}
	again := exec.Command("/proc/self/exe", os.Args[1:]...)
	again.Env, again.Stdout, again.Stderr = append(os.Environ(), inNamespace+"=1"), os.Stdout, os.Stderr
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

func TestACarrierThatADriversResetTakesIsNotMissed(t *testing.T) {
	sh(t, "ip link add eth0 index 10 up mtu 1300 type veth peer name switch")
	t.Cleanup(func() { sh(t, "ip link del eth0") })
	c := new(card)
	c.resetting.Store(true)
	w, host, err := Watch(t.Context(), c, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(w.Wait)
	await := func(what string, holds func(Link) bool) {
		t.Helper()
		for timeout := time.After(20 * time.Second); !holds(host.Links[0]); {
			select {
			case report := <-w.Reports():
				if report.Host != nil {
					host = *report.Host
				}
			case <-timeout:
				t.Fatalf("no report that %s; the last was %+v", what, host.Links[0])
			}
		}
	}

	if host.Links[0].Up {
		t.Error("a link that never had a carrier counts as up")
	}
	sh(t, "ip link set switch up")
	await("it is up", func(l Link) bool { return l.Up })

	sh(t, "ip link set switch down; ip link set eth0 mtu 1400") // the MTU shows that the Watcher has looked
	await("it has the new MTU", func(l Link) bool { return l.MTU == 1400 })
	if !host.Links[0].Up {
		t.Error("the link is down while its driver resets")
	}
	c.resetting.Store(false)
	await("it is down, once the reset has taken too long", func(l Link) bool { return !l.Up })
}
