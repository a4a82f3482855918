// Package daemon puts an appliance together, feeds it from its file and its cluster, and takes it apart again.
package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/weir-lb/weir/appliance/internal/admin"
	"github.com/weir-lb/weir/appliance/internal/config"
	"github.com/weir-lb/weir/appliance/internal/metrics"
	"github.com/weir-lb/weir/ctrl"
	"github.com/weir-lb/weir/fastpath"
	"github.com/weir-lb/weir/k8s"
)

// Options is what the command line adds to the file.
type Options struct {
	ConfigPath string
	Name       string // overrides the file's
	// StateDir overrides the file's, which overrides DefaultStateDir.
	StateDir, DefaultStateDir string
	Persist                   bool // whatever the file says
	Version                   string
	Reload                    <-chan os.Signal
	Log                       *slog.Logger
}

// Run serves until ctx ends, and leaves nothing behind but the state folder, and what persist has pinned.
func Run(ctx context.Context, o Options) (err error) {
	file, err := loadFile(o.ConfigPath, o.Name)
	if err != nil {
		return err
	}

	// Whatever is likely to fail comes before the interfaces are touched.
	stateDir := cmp.Or(o.StateDir, file.StateDir, o.DefaultStateDir)
	lock, err := lockStateDir(stateDir)
	if err != nil {
		return err
	}
	defer lock.Close()
	drained, err := loadDrain(stateDir)
	if err != nil {
		return err
	}
	adminListener, err := admin.Listen(stateDir)
	if err != nil {
		return err
	}
	defer adminListener.Close()
	var metricsListener net.Listener
	if file.MetricsListen != "" {
		if metricsListener, err = net.Listen("tcp", file.MetricsListen); err != nil {
			return fmt.Errorf("metricsListen: %w; choose another address, or off", err)
		}
		defer metricsListener.Close()
	}
	source, err := newSource(file, stateDir, o)
	if err != nil {
		return err
	}

	engine := fastpath.Config{Interfaces: file.Interfaces, XDPMode: file.XDPMode, CPUs: file.CPUs, BusyPoll: file.BusyPoll, MaxFlows: file.MaxFlows, Express: file.Express, Log: o.Log}
	if file.Persist || o.Persist {
		engine.PinDir = file.BPFDir
	}
	forwarder, err := fastpath.Open(engine)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, forwarder.Close()) }()
	for _, i := range forwarder.Interfaces() {
		o.Log.Info("attached", "interface", i.Name, "driver", i.Driver, "xdpMode", i.XDPMode, "zeroCopy", i.ZeroCopy, "queues", i.Queues)
	}
	controller, err := ctrl.Start(forwarder, o.Log)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, controller.Close()) }()

	a := newAppliance(controller, source, file.Startup, stateDir, o)
	if source != nil {
		defer source.Close()
	}
	if err := a.begin(context.WithoutCancel(ctx), file, drained); err != nil {
		return err
	}
	stopLog := make(chan struct{})
	defer close(stopLog)
	go a.flowLog.Run(forwarder.FlowLog(), stopLog)
	defer serve(adminListener, admin.Handler(a), o.Log).Close()
	if metricsListener != nil {
		defer serve(metricsListener, metrics.Handler(a, a.Faults), o.Log).Close()
	}
	o.Log.Info("serving", "version", o.Version, "vips", len(file.Model.VIPs), "stateDir", stateDir)

	for {
		select {
		case <-ctx.Done():
			o.Log.Info("stopping")
			controller.Resign()
			return nil
		case <-o.Reload:
			a.reload(ctx)
		}
	}
}

// newSource returns nil if the file names no cluster.
func newSource(file *config.File, stateDir string, o Options) (*k8s.Source, error) {
	k := file.Kubernetes
	if !k.Enabled {
		return nil, nil
	}
	return k8s.New(k8s.Options{Kubeconfig: k.Kubeconfig, Namespace: k.Namespace, Policies: k.Policies, StateDir: stateDir, Log: o.Log})
}

func serve(listener net.Listener, handler http.Handler, log *slog.Logger) *http.Server {
	server := &http.Server{
		Handler: handler, ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn),
		ReadTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 16 << 10,
	}
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			log.Error("stopped listening", "address", listener.Addr(), "error", err)
		}
	}()
	return server
}
