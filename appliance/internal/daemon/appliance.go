package daemon

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weir-lb/weir/appliance/internal/admin"
	"github.com/weir-lb/weir/appliance/internal/config"
	"github.com/weir-lb/weir/ctrl"
	"github.com/weir-lb/weir/k8s"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

// An appliance is a controller with its sources.
type appliance struct {
	*ctrl.Controller
	*merger
	source  *k8s.Source // nil without a cluster
	path    string
	name    string // from the command line
	startup config.Startup
	log     *slog.Logger

	mu     sync.Mutex
	status admin.Status // without the controller's and the source's parts
}

func newAppliance(controller *ctrl.Controller, source *k8s.Source, startup config.Startup, o Options) *appliance {
	return &appliance{
		Controller: controller, merger: newMerger(controller.Apply, o.Log), source: source, path: o.ConfigPath, name: o.Name, startup: startup, log: o.Log,
		status: admin.Status{Version: o.Version, Started: time.Now(), Config: admin.ConfigStatus{File: o.ConfigPath}},
	}
}

func (a *appliance) Status(ctx context.Context) (s admin.Status, err error) {
	a.mu.Lock()
	s = a.status
	a.mu.Unlock()
	s.Status, err = a.Controller.Status(ctx)
	if a.source != nil {
		cluster := a.source.Status()
		cluster.Problems = slices.Concat(cluster.Problems, *a.problems.Load())
		cluster.Problems = cluster.Problems[:min(len(cluster.Problems), k8s.MaxProblems)]
		s.Kubernetes, s.Faults = &cluster, append(s.Faults, cluster.Faults...)
		s.Ready = len(s.Faults) == 0
	}
	return s, err
}

// Faults adds the source's to the controller's. Only the latter stop announcements.
func (a *appliance) Faults(ctx context.Context) ([]string, error) {
	faults, err := a.Controller.Faults(ctx)
	if a.source != nil {
		faults = append(faults, a.source.Status().Faults...)
	}
	return faults, err
}

func (a *appliance) Describe(ctx context.Context) (object v1alpha1.Appliance, faults []string, err error) {
	s, err := a.Status(ctx)
	object.Name, object.Labels = strings.ToLower(s.Name), s.Labels
	object.Status = v1alpha1.ApplianceStatus{
		Version: s.Version, VIPs: int32(s.VIPs), Backends: int32(s.Backends), HealthyBackends: int32(s.HealthyBackends), Problems: s.Kubernetes.Problems,
	}
	for _, i := range s.Interfaces {
		object.Status.Interfaces = append(object.Status.Interfaces, v1alpha1.Interface{Name: i.Name, XDPMode: string(i.XDPMode), ZeroCopy: i.ZeroCopy})
	}
	return object, s.Faults, err
}

func (a *appliance) use(ctx context.Context, file *config.File) error {
	if keys := a.startup.Changed(file.Startup); len(keys) > 0 {
		return fmt.Errorf("%s: %s cannot change while Weir runs; restart it, or undo that edit", a.path, strings.Join(keys, " and "))
	}
	if err := a.ApplyFile(ctx, file.Model); err != nil {
		return err
	}

	hostname, _ := os.Hostname() // a machine without one has no name to show
	a.mu.Lock()
	defer a.mu.Unlock()
	a.status.Name, a.status.Labels, a.status.Config.Applied = cmp.Or(a.name, file.Name, hostname), file.Labels, time.Now()
	return nil
}

func (a *appliance) reload(ctx context.Context) {
	file, err := config.Load(a.path)
	if err == nil {
		err = a.use(ctx, file)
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
}
