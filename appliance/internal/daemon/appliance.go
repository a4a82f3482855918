package daemon

import (
	"context"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-lb/weir/appliance/internal/admin"
	"github.com/weir-lb/weir/appliance/internal/config"
	"github.com/weir-lb/weir/appliance/internal/flowlog"
	"github.com/weir-lb/weir/appliance/internal/metrics"
	"github.com/weir-lb/weir/ctrl"
	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/fastpath"
	"github.com/weir-lb/weir/k8s"
)

// An appliance is a controller with its sources.
type appliance struct {
	*ctrl.Controller
	*merger
	source      *k8s.Source // nil without a cluster
	path        string
	name        string // from the command line
	stateDir    string
	startup     config.Startup
	log         *slog.Logger
	flowLog     flowlog.Writer
	credentials atomic.Pointer[config.Credentials]
	forwarder   *fastpath.Forwarder
	scrapers    metrics.Allowlist

	reloading sync.Mutex
	draining  sync.Mutex
	drained   bool // by the operator
	saved     drainState

	mu      sync.Mutex
	allowed []model.Community
	status  admin.Status // without the controller's and the source's parts
}

func newAppliance(controller *ctrl.Controller, source *k8s.Source, startup config.Startup, stateDir string, o Options) *appliance {
	file, _ := filepath.Abs(o.ConfigPath) // it has just been read
	a := &appliance{
		Controller: controller, merger: newMerger(controller.Apply, o.Log), source: source, path: o.ConfigPath, name: o.Name, stateDir: stateDir, startup: startup, log: o.Log,
		status: admin.Status{Version: o.Version, Started: time.Now(), Config: admin.ConfigStatus{File: file}},
	}
	a.flowLog = flowlog.Writer{Path: startup.FlowLogFile, Log: o.Log, Appliance: func() string {
		a.mu.Lock()
		defer a.mu.Unlock()
		return a.status.Name
	}}
	return a
}

func (a *appliance) Status(ctx context.Context) (s admin.Status, err error) {
	a.mu.Lock()
	s = a.status
	a.mu.Unlock()
	s.FlowRecords, s.FlowRecordsUnwritten = a.flowLog.Counts()
	orders, err := a.Drains(ctx)
	if err != nil {
		return s, err
	}
	s.DrainedBackends = drainedBackends(orders)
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

// begin applies all that is known at the start, and only then lets BGP and VRRP speak.
func (a *appliance) begin(ctx context.Context, file *config.File, drained drainState) error {
	err := a.Apply(ctx, model.Change{Stage: new(model.Partial)})
	if err == nil {
		err = a.resumeDrain(ctx, drained)
	}
	if err == nil {
		err = a.use(ctx, file)
	}
	if err == nil && a.source != nil {
		err = a.source.Start(a, file.Cluster)
	} else if err == nil {
		err = a.ApplyCluster(ctx, model.Change{Routes: new([]model.Route), Stage: new(model.Complete)}) // none that a killed process left
	}
	if err != nil {
		return err
	}
	return a.release(ctx)
}
