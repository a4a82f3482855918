package drain

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-lb/weir/appliance/internal/admin"
	"github.com/weir-lb/weir/ctrl"
	"github.com/weir-lb/weir/ctrl/model"
)

// A fakeAppliance has one VIP, with the backend 192.0.2.11:80.
type fakeAppliance struct {
	drains      model.Drains
	drained     bool
	byCluster   bool
	handoverErr error
	offering    bool
}

func (a *fakeAppliance) VIPs(context.Context) ([]ctrl.VIPStatus, error) {
	return []ctrl.VIPStatus{{Backends: []ctrl.BackendStatus{{Address: wholeV4.Addr(), Port: 80}}}}, nil
}

func (a *fakeAppliance) Apply(_ context.Context, c model.Change) error {
	a.drains = a.drains.Merge(c.Drains)
	return nil
}

func (a *fakeAppliance) Drains(context.Context) (model.Drains, error) { return a.drains, nil }
func (a *fakeAppliance) DrainsChanged() <-chan struct{}               { return nil }
func (a *fakeAppliance) EndHandover()                                 { a.offering = false }

func (a *fakeAppliance) SetDrained(_ context.Context, drained bool) (bool, error) {
	a.drained = drained
	return a.byCluster, nil
}

func (a *fakeAppliance) CheckHandover(context.Context) error {
	a.offering = true
	return a.handoverErr
}

// start does what a new process does.
func start(t *testing.T, stateDir string) (*Drainer, *fakeAppliance) {
	t.Helper()
	saved, err := Load(stateDir)
	if err != nil {
		t.Fatal(err)
	}
	a := new(fakeAppliance)
	d, err := Resume(t.Context(), a, stateDir, saved, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	return d, a
}

// expect sends a request, and wants an error with the text or, if that is empty, none.
func expect(t *testing.T, d *Drainer, r admin.DrainRequest, text string) {
	t.Helper()
	err := d.Drain(t.Context(), r)
	if (err == nil) != (text == "") || !strings.Contains(fmt.Sprint(err), text) {
		t.Fatalf("%+v: got %v, want %q", r, err, text)
	}
}

func backend(s string) admin.Backend { return admin.Backend(netip.MustParseAddrPort(s)) }

func TestDrainsAndUndrainsOutlastARestart(t *testing.T) {
	dir := t.TempDir()
	d, _ := start(t, dir)
	expect(t, d, admin.DrainRequest{Drained: true}, "")
	expect(t, d, admin.DrainRequest{Backend: backend("192.0.2.11:80"), Drained: true}, "")

	d, a := start(t, dir)
	if got := fmt.Sprint(a.drained, a.drains.Backends()); got != "true [192.0.2.11:80]" {
		t.Fatalf("after the drains: %s", got)
	}
	expect(t, d, admin.DrainRequest{}, "")
	expect(t, d, admin.DrainRequest{Backend: backend("192.0.2.11:80")}, "")

	_, a = start(t, dir)
	if got := fmt.Sprint(a.drained, a.drains.Backends()); got != "false []" {
		t.Fatalf("after the undrains: %s", got)
	}
}

func TestTheLastApplianceIsDrainedOnlyByForce(t *testing.T) {
	d, a := start(t, t.TempDir())
	a.handoverErr = errors.New("no other is ready")
	expect(t, d, admin.DrainRequest{Drained: true}, "no other is ready; to drain it all the same, add --force")
	if a.drained || a.offering {
		t.Fatalf("the refusal has left %+v", a)
	}
	expect(t, d, admin.DrainRequest{Drained: true, Force: true}, "")
	if !a.drained {
		t.Fatal("it is not drained")
	}
}

func TestARequestWithoutEffectIsRefused(t *testing.T) {
	d, a := start(t, t.TempDir())
	expect(t, d, admin.DrainRequest{Backend: backend("192.0.2.11:81"), Drained: true}, "no VIP has the backend")
	expect(t, d, admin.DrainRequest{Backend: backend("192.0.2.12:80")}, "is not drained, and no VIP has it")
	expect(t, d, admin.DrainRequest{Backend: backend("192.0.2.11:0"), Drained: true}, "")
	expect(t, d, admin.DrainRequest{Backend: backend("192.0.2.11:80")}, "all of 192.0.2.11 is drained")
	a.byCluster = true
	expect(t, d, admin.DrainRequest{}, "has spec.drain")
}

func TestADrainThatCannotBeSavedHoldsAndIsSavedLater(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := filepath.Join(t.TempDir(), "missing")
		d, a := start(t, dir)
		go d.Run(t.Context())
		expect(t, d, admin.DrainRequest{Drained: true}, "")
		if !a.drained || !strings.Contains(d.Unsaved(), "will not outlast a restart") {
			t.Fatalf("drained is %v, and the warning is %q", a.drained, d.Unsaved())
		}

		if err := os.Mkdir(dir, 0o700); err != nil {
			t.Fatal(err)
		}
		time.Sleep(saveRetryInterval)
		synctest.Wait()
		if _, next := start(t, dir); !next.drained || d.Unsaved() != "" {
			t.Fatalf("drained is %v after a restart, and the warning is %q", next.drained, d.Unsaved())
		}
	})
}
