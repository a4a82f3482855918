package daemon

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"time"

	"github.com/weir-lb/weir/appliance/internal/admin"
	"github.com/weir-lb/weir/ctrl/model"
)

// A state folder that is full or read-only is tried again this often.
const saveRetryInterval = 2 * time.Second

// Drain takes a backend or the appliance out of service, or puts it back. That takes effect even if it cannot be saved.
func (a *appliance) Drain(ctx context.Context, r admin.DrainRequest) error {
	a.draining.Lock()
	defer a.draining.Unlock()
	ctx = context.WithoutCancel(ctx)
	defer a.saveDrain(ctx)
	if a.source != nil {
		defer a.source.Report()
	}
	if r.Backend == (admin.Backend{}) {
		return a.drainAppliance(ctx, r)
	}
	return a.drainBackend(ctx, r)
}

func (a *appliance) drainAppliance(ctx context.Context, r admin.DrainRequest) error {
	if r.Drained && !r.Force {
		defer a.EndHandover()
		if err := a.checkRelief(ctx); err != nil {
			return fmt.Errorf("%w; to drain it all the same, add --force", err)
		}
	}
	a.drained = r.Drained
	held, err := a.applyDrain(ctx, r.Drained)
	if err == nil && !r.Drained && held {
		return errors.New("the appliance stays drained, since its Appliance object has spec.drain; remove that")
	}
	return err
}

func (a *appliance) checkRelief(ctx context.Context) error {
	s, err := a.Status(ctx)
	switch {
	case err != nil || !s.Ready:
		return err
	case a.source != nil:
		return a.source.CheckOtherReady(s.Name, s.Sessions() > 0)
	}
	return a.OfferHandover(ctx)
}

func (a *appliance) drainBackend(ctx context.Context, r admin.DrainRequest) error {
	orders, err := a.Drains(ctx)
	if err != nil {
		return err
	}
	vips, err := a.VIPs(ctx)
	if err != nil {
		return err
	}
	drained := drainedBackends(orders)
	known := len(r.Backend.Uses(vips)) > 0
	wider := slices.IndexFunc(drained, func(b admin.Backend) bool { return b != r.Backend && b.Covers(r.Backend) })
	switch {
	case r.Drained && !known:
		return fmt.Errorf("no VIP has the backend %s; name it as 'weir backends' does, which is without a port for a range", r.Backend)
	case r.Drained && len(drained) >= model.MaxDrains:
		return fmt.Errorf("%d backends are drained, which is the most; undrain some", len(drained))
	case !r.Drained && wider >= 0:
		return fmt.Errorf("all of %s is drained; undrain that", drained[wider])
	case !r.Drained && !known && !slices.ContainsFunc(drained, r.Backend.Covers):
		return fmt.Errorf("%s is not drained, and no VIP has it; see 'weir status'", r.Backend)
	}
	order := model.Drain{Backend: netip.AddrPort(r.Backend), Drained: r.Drained, At: orders.Next(time.Now())}
	return a.Apply(ctx, model.Change{Drains: model.Drains{order}})
}

// resumeDrain begins where the last process ended.
func (a *appliance) resumeDrain(ctx context.Context, saved drainState) error {
	a.saved, a.drained = saved, saved.appliance
	if err := a.Apply(ctx, model.Change{Drains: saved.backends}); err != nil {
		return err
	}
	_, err := a.applyDrain(ctx, saved.appliance)
	return err
}

// keepDrains saves what peers have drained, and what could not be saved before, until ctx ends.
func (a *appliance) keepDrains(ctx context.Context) {
	retry := time.NewTicker(saveRetryInterval)
	defer retry.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-a.DrainsChanged():
		case <-retry.C:
		}
		a.draining.Lock()
		a.saveDrain(ctx)
		a.draining.Unlock()
	}
}

// saveDrain brings the file up to date, or has the status say that it is not.
func (a *appliance) saveDrain(ctx context.Context) {
	orders, err := a.Drains(ctx)
	if err != nil {
		return // the appliance is stopping
	}
	state := drainState{appliance: a.drained, backends: orders}
	if state.appliance != a.saved.appliance || !orders.Equal(a.saved.backends) {
		err = saveDrain(a.stateDir, state)
	}

	var failure string
	if pathError, ok := errors.AsType[*os.PathError](err); ok {
		err = pathError.Err // without the temporary name, which differs every time
	}
	if err == nil {
		a.saved = state
	} else {
		failure = fmt.Sprintf("the last drain or undrain will not outlast a restart, since %s cannot be written: %v", a.stateDir, err)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if failure != "" && a.status.DrainUnsaved == "" {
		a.log.Warn(failure)
	}
	a.status.DrainUnsaved = failure
}
