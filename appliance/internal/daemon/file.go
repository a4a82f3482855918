package daemon

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/weir-lb/weir/appliance/internal/config"
)

// loadFile returns the file as it is for this appliance. A name overrides the file's, which overrides the host's.
func loadFile(path, name string) (*config.File, error) {
	file, err := config.Load(path)
	if err != nil {
		return nil, err
	}
	hostname, _ := os.Hostname() // a machine without one has no name to show
	file.Name = cmp.Or(name, file.Name, hostname)
	file.Cluster.Name = file.Name
	if err := config.CheckName(file.Name); err != nil && file.Kubernetes.Enabled {
		return nil, fmt.Errorf("name: %w", err)
	}
	if err := file.Place(file.Name); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return file, nil
}

func (a *appliance) use(ctx context.Context, file *config.File) error {
	if keys := a.startup.Changed(file.Startup); len(keys) > 0 {
		return fmt.Errorf("%s: %s cannot change while Weir runs; restart it, or undo that edit", a.path, strings.Join(keys, " and "))
	}
	if err := a.applyFile(ctx, file.Model); err != nil {
		return err
	}

	a.credentials.Store(new(file.Credentials))
	a.forwarder.SetPersistFor(file.PersistFor)
	a.scrapers.Set(file.MetricsAllow)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.status.Name, a.status.Labels, a.status.Config.Applied = file.Name, file.Labels, time.Now()
	a.allowed = file.Cluster.AllowedCommunities
	return nil
}

// Reload applies the file, or else returns why nothing has changed.
func (a *appliance) Reload(ctx context.Context) error {
	a.reloading.Lock()
	defer a.reloading.Unlock()
	a.flowLog.Reopen()
	file, err := loadFile(a.path, a.name)
	if err == nil {
		err = a.use(context.WithoutCancel(ctx), file)
	}
	var failure string
	if err != nil {
		failure = err.Error()
	} else if a.log.Info("reloaded", "file", a.path, "vips", len(file.Model.VIPs)); a.source != nil {
		a.source.Configure(file.Cluster)
	}
	for line := range strings.Lines(failure) {
		a.log.Error("reload failed, and nothing has changed", "error", strings.TrimSpace(line))
	}

	a.mu.Lock()
	defer a.mu.Unlock()
	a.status.Config.Reloads++
	a.status.Config.Error = failure
	return err
}
