// Package drain carries out 'weir drain' and 'weir undrain', and keeps their outcome through a restart. It does not
// know how traffic leaves a drained backend or appliance.
package drain

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-lb/weir/appliance/internal/admin"
	"github.com/weir-lb/weir/ctrl"
	"github.com/weir-lb/weir/ctrl/model"
)

// A state folder that is full or read-only is tried again this often.
const saveRetryInterval = 2 * time.Second

// An Appliance is what a Drainer acts on.
type Appliance interface {
	VIPs(context.Context) ([]ctrl.VIPStatus, error)
	Apply(context.Context, model.Change) error
	// Drains returns the backends' drains, including those from peers. DrainsChanged says when to ask again.
	Drains(context.Context) (model.Drains, error)
	DrainsChanged() <-chan struct{}
	// SetDrained drains or undrains the appliance itself, and reports whether the cluster keeps it drained.
	SetDrained(ctx context.Context, drained bool) (byCluster bool, err error)
	// CheckHandover says why no other appliance would take over. It may offer VRRP roles, until EndHandover.
	CheckHandover(context.Context) error
	EndHandover()
}

// A Drainer may be used from any goroutine.
type Drainer struct {
	appliance Appliance
	stateDir  string
	log       *slog.Logger

	mu      sync.Mutex
	drained bool // the appliance, by the operator
	saved   State

	unsaved atomic.Pointer[string] // is read while a drain holds mu
}

// Resume applies what the last process saved, and returns a Drainer that goes on from there.
func Resume(ctx context.Context, a Appliance, stateDir string, saved State, log *slog.Logger) (*Drainer, error) {
	if err := a.Apply(ctx, model.Change{Drains: saved.backends}); err != nil {
		return nil, err
	}
	if _, err := a.SetDrained(ctx, saved.appliance); err != nil {
		return nil, err
	}
	d := &Drainer{appliance: a, stateDir: stateDir, log: log, drained: saved.appliance, saved: saved}
	d.unsaved.Store(new(""))
	return d, nil
}

// Drain takes a backend or the appliance out of service, or puts it back. That holds even if it cannot be saved.
func (d *Drainer) Drain(ctx context.Context, r admin.DrainRequest) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	ctx = context.WithoutCancel(ctx)
	defer d.save(ctx)
	if r.ForAppliance() {
		return d.drainAppliance(ctx, r)
	}
	return d.drainBackend(ctx, r)
}

func (d *Drainer) drainAppliance(ctx context.Context, r admin.DrainRequest) error {
	if r.Drained && !r.Force {
		defer d.appliance.EndHandover()
		if err := d.appliance.CheckHandover(ctx); err != nil {
			return fmt.Errorf("%w; to drain it all the same, add --force", err)
		}
	}
	d.drained = r.Drained
	byCluster, err := d.appliance.SetDrained(ctx, r.Drained)
	if err == nil && !r.Drained && byCluster {
		return errors.New("the appliance stays drained, since its Appliance object has spec.drain; remove that")
	}
	return err
}

func (d *Drainer) drainBackend(ctx context.Context, r admin.DrainRequest) error {
	drains, err := d.appliance.Drains(ctx)
	if err != nil {
		return err
	}
	vips, err := d.appliance.VIPs(ctx)
	if err != nil {
		return err
	}
	if err := checkBackend(r, admin.DrainedBackends(drains), vips); err != nil {
		return err
	}
	drain := model.Drain{Backend: netip.AddrPort(r.Backend), Drained: r.Drained, At: drains.Next(time.Now())}
	return d.appliance.Apply(ctx, model.Change{Drains: model.Drains{drain}})
}

// checkBackend refuses a request that would have no effect, which is most likely a typing mistake.
func checkBackend(r admin.DrainRequest, drained []admin.Backend, vips []ctrl.VIPStatus) error {
	inUse := len(r.Backend.Uses(vips)) > 0
	wider := slices.IndexFunc(drained, func(b admin.Backend) bool { return b != r.Backend && b.Covers(r.Backend) })
	switch {
	case r.Drained && !inUse:
		return fmt.Errorf("no VIP has the backend %s; "+
			"name it as 'weir backends' does, which is without a port for a range", r.Backend)
	case r.Drained && len(drained) >= model.MaxDrains:
		return fmt.Errorf("%d backends are drained, which is the most; undrain some", len(drained))
	case !r.Drained && wider >= 0:
		return fmt.Errorf("all of %s is drained; undrain that", drained[wider])
	case !r.Drained && !inUse && !slices.ContainsFunc(drained, r.Backend.Covers):
		return fmt.Errorf("%s is not drained, and no VIP has it; see 'weir status'", r.Backend)
	}
	return nil
}

// Run saves what peers drain, and what could not be saved before, until ctx ends.
func (d *Drainer) Run(ctx context.Context) {
	retry := time.NewTicker(saveRetryInterval)
	defer retry.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-d.appliance.DrainsChanged():
		case <-retry.C:
		}
		d.mu.Lock()
		d.save(ctx)
		d.mu.Unlock()
	}
}

// Unsaved says why a restart would undo the last drain or undrain, or is empty.
func (d *Drainer) Unsaved() string { return *d.unsaved.Load() }

// save brings the file up to date, or has Unsaved say that it is not.
func (d *Drainer) save(ctx context.Context) {
	drains, err := d.appliance.Drains(ctx)
	if err != nil {
		return // the appliance is stopping
	}
	state := State{appliance: d.drained, backends: drains}
	if !state.equal(d.saved) {
		if err := state.write(d.stateDir); err != nil {
			d.reportUnsaved(err)
			return
		}
	}
	d.saved = state
	d.unsaved.Store(new(""))
}

func (d *Drainer) reportUnsaved(err error) {
	if pathError, ok := errors.AsType[*os.PathError](err); ok {
		err = pathError.Err // without the temporary name, which differs every time
	}
	message := fmt.Sprintf("the last drain or undrain will not outlast a restart, since %s cannot be written: %v",
		d.stateDir, err)
	if d.Unsaved() == "" {
		d.log.Warn(message)
	}
	d.unsaved.Store(&message)
}
