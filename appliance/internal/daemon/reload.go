package daemon

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/weir-lb/weir/appliance/internal/admin"
	"github.com/weir-lb/weir/appliance/internal/config"
	"github.com/weir-lb/weir/ctrl"
	"github.com/weir-lb/weir/ctrl/model"
)

// An appliance is a controller with the file as its source.
type appliance struct {
	*ctrl.Controller
	path    string
	startup config.Startup
	applied model.Config
	log     *slog.Logger

	mu     sync.Mutex
	status admin.Status // without the controller's part
}

func newAppliance(controller *ctrl.Controller, startup config.Startup, o Options) *appliance {
	return &appliance{
		Controller: controller, path: o.ConfigPath, startup: startup, log: o.Log,
		status: admin.Status{Version: o.Version, Started: time.Now(), Config: admin.ConfigStatus{File: o.ConfigPath}},
	}
}

func (a *appliance) Status(ctx context.Context) (s admin.Status, err error) {
	a.mu.Lock()
	s = a.status
	a.mu.Unlock()
	s.Status, err = a.Controller.Status(ctx)
	return s, err
}

func (a *appliance) apply(ctx context.Context, file *config.File) error {
	if keys := a.startup.Changed(file.Startup); len(keys) > 0 {
		return fmt.Errorf("%s: %s cannot change while Weir runs; restart it, or undo that edit", a.path, strings.Join(keys, " and "))
	}
	if err := a.Apply(ctx, model.Diff(a.applied, file.Model)); err != nil {
		return err
	}
	a.applied = file.Model

	hostname, _ := os.Hostname() // a machine without one has no name to show
	a.mu.Lock()
	defer a.mu.Unlock()
	a.status.Name, a.status.Config.Applied = cmp.Or(file.Name, hostname), time.Now()
	return nil
}

func (a *appliance) reload(ctx context.Context) {
	file, err := config.Load(a.path)
	if err == nil {
		err = a.apply(ctx, file)
	}
	var failure string
	if err == nil {
		a.log.Info("reloaded", "file", a.path, "vips", len(file.Model.VIPs))
	} else {
		failure = err.Error()
	}
	for line := range strings.Lines(failure) {
		a.log.Error("reload failed, and nothing has changed", "error", strings.TrimSpace(line))
	}

	a.mu.Lock()
	defer a.mu.Unlock()
	a.status.Config.Reloads++
	a.status.Config.Error = failure
}
