package k8s

import (
	"context"
	"reflect"
	"time"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/k8s/internal/desired"
	"github.com/weir-lb/weir/k8s/internal/store"
)

// A follower is the one goroutine that owns the desired state. It gathers inputs, and publishes what follows from them.
type follower struct {
	*Source
	appliance Appliance
	state     *desired.State
	pending   desired.Input
}

func (f *follower) restore(ctx context.Context) error {
	saved, err := store.Load(f.options.StateDir)
	if err != nil {
		f.options.Log.Error("cannot use a saved file, so what it held waits for the API server", "error", err)
	}
	if saved == nil {
		// An empty list removes the routes that a killed process has left.
		return f.appliance.ApplyCluster(ctx, model.Change{Routes: new([]model.Route)})
	}
	f.options.Log.Info("serving the saved model until the API server answers", "services", len(saved.Services), "saved",
		saved.Time)
	f.health.Restored(saved.Time)
	return f.publish(ctx, f.state.Restore(saved))
}

func (f *follower) run(ctx context.Context) {
	for {
		var expiry <-chan time.Time
		if at := f.state.NextExpiry(); !at.IsZero() && !f.pending.Expired {
			expiry = time.After(time.Until(at))
		}
		select {
		case <-ctx.Done():
			return
		case <-f.wake:
		case <-expiry:
			f.pending.Expired = true
		}
		if err := f.step(ctx); err != nil && ctx.Err() == nil {
			f.options.Log.Error("cannot apply the cluster's Services", "error", err)
		}
	}
}

// step holds the cluster's changes back while a watch is incomplete, so that "forbidden" never reads as "there is none".
func (f *follower) step(ctx context.Context) error {
	// This is asked before the changes are taken, so that they include all that was listed.
	complete := f.cache.Synced() && !f.health.Refused()
	f.gather()
	// These start after the changes are taken, so that they cover every Gateway among them.
	if err := f.cache.StartOnDemand(ctx); err != nil {
		f.options.Log.Error("cannot watch what Gateways need", "error", err)
	}
	if complete && f.cache.Synced() {
		return f.update(ctx)
	}
	settings := f.pending.Settings
	if settings == nil {
		return nil
	}
	f.pending.Settings = nil
	return f.publish(ctx, f.state.Restrict(*settings))
}

// gather adds to pending all that has happened since the last call.
func (f *follower) gather() {
	f.cache.TakeChanges(&f.pending.Changes)
	if settings := f.settings.Swap(nil); settings != nil {
		f.pending.Settings = settings
	}
	if results := f.secrets.Take(); results != nil {
		f.pending.Secrets = results
	}
	if probed := f.probed.Swap(false); probed {
		f.pending.Probed = true
	}
}

func (f *follower) update(ctx context.Context) error {
	change := f.state.Update(f.pending, time.Now())
	f.pending = desired.Input{}
	err := f.publish(ctx, change)
	f.health.Synced()
	if changed := f.state.UpdateProber(); changed {
		f.findingsChanged()
	}
	if snapshot := f.state.TakeUnsaved(time.Now()); snapshot != nil {
		f.saver.Offer(snapshot)
	}
	return err
}

func (f *follower) publish(ctx context.Context, change model.Change) (err error) {
	if !reflect.ValueOf(change).IsZero() {
		err = f.appliance.ApplyCluster(ctx, change)
	}
	if change.Drained != nil {
		f.Report()
	}
	f.secrets.Want(f.state.SecretRefs())
	f.summary.Store(&summary{f.state.Len(), f.state.Problems(MaxProblems)})
	return err
}
