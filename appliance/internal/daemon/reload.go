package daemon

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"

	"github.com/weir-lb/weir/appliance/internal/config"
)

// reloadOnSignal returns when ctx ends.
func (a *appliance) reloadOnSignal(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-a.options.Reload:
			a.notify(daemon.SdNotifyReloading)
			_ = a.Reload(ctx) // the error is logged
			a.notify(daemon.SdNotifyReady)
		}
	}
}

// Reload applies the file, or else returns why nothing has changed.
func (a *appliance) Reload(ctx context.Context) error {
	a.reloading.Lock()
	defer a.reloading.Unlock()
	a.flowLog.Reopen()
	err := a.reload(context.WithoutCancel(ctx))

	status := *a.configStatus.Load()
	status.Reloads++
	status.Error = ""
	if err != nil {
		status.Error = err.Error()
	}
	for line := range strings.Lines(status.Error) {
		a.log.Error("reload failed, and nothing has changed", "error", strings.TrimSpace(line))
	}
	a.configStatus.Store(&status)
	return err
}

func (a *appliance) reload(ctx context.Context) error {
	path := a.options.ConfigPath
	file, err := config.LoadFor(path, a.options.Name)
	if err != nil {
		return err
	}
	if keys := a.file.Load().NeedRestart(file); len(keys) > 0 {
		return fmt.Errorf("%s: %s cannot change while Weir runs; restart it, or undo that edit",
			path, strings.Join(keys, " and "))
	}
	if err := a.use(ctx, file); err != nil {
		return err
	}
	a.log.Info("reloaded", "file", path, "vips", len(file.Model.VIPs))
	if a.cluster != nil {
		a.cluster.Configure(file.Cluster)
	}
	return nil
}

// use puts a file in force, or changes nothing.
func (a *appliance) use(ctx context.Context, file *config.File) error {
	if err := a.ApplyFile(ctx, file.Model); err != nil {
		return err
	}
	a.forwarder.SetPersistFor(file.Fastpath.PersistFor)
	a.scrapers.Set(file.MetricsAllow)
	a.file.Store(file)
	status := *a.configStatus.Load()
	status.Applied = time.Now()
	a.configStatus.Store(&status)
	return nil
}
