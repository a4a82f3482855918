// Package daemon puts an appliance together, feeds it from its file and its cluster, and takes it apart again.
package daemon

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/coreos/go-systemd/v22/daemon"

	"github.com/weir-lb/weir/appliance/internal/config"
	"github.com/weir-lb/weir/ctrl"
	"github.com/weir-lb/weir/fastpath"
	"github.com/weir-lb/weir/k8s"
)

// Options is what the command line adds to the file.
type Options struct {
	ConfigPath string
	Name       string // overrides the file's
	Folders
	Persist *bool // nil without the flag
	Version string
	Reload  <-chan os.Signal
	Log     *slog.Logger
}

// Folders has the state folders that the command line and the environment give.
type Folders struct{ StateDir, DefaultStateDir string }

// Choose takes the folder that the file names, if it names one.
func (f Folders) Choose(files string) string { return cmp.Or(f.StateDir, files, f.DefaultStateDir) }

// ErrInterrupted is a cause for the end of Run's context. It removes the pins, unless persist was asked for.
var ErrInterrupted = errors.New("interrupted")

// Run serves until ctx ends, and leaves nothing behind but the state folder, and what persist has pinned.
func Run(ctx context.Context, o Options) (err error) {
	file, err := loadFile(o.ConfigPath, o.Name)
	if err != nil {
		return err
	}

	// Whatever is likely to fail comes before the interfaces are touched.
	stateDir := o.Choose(file.StateDir)
	lock, err := lockStateDir(stateDir)
	if err != nil {
		return err
	}
	defer lock.Close()
	drained, err := loadDrain(stateDir)
	if err != nil {
		return err
	}
	listeners := &listeners{log: o.Log}
	defer listeners.close()
	if err := listeners.open(stateDir, file.Startup); err != nil {
		return err
	}
	source, err := newSource(file, stateDir, o)
	if err != nil {
		return err
	}

	engine := engineOf(file, o.Persist != nil && *o.Persist, o.Log)
	if o.Persist != nil && engine.Persistence == fastpath.PersistIfPossible {
		engine.Persistence = fastpath.PersistNever
	}
	engine.Owner = canonicalPath(stateDir)
	forwarder, err := fastpath.Open(engine)
	if err != nil {
		return err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, forwarder.Abort())
		} else {
			err = forwarder.Close()
		}
	}()
	for _, i := range forwarder.Interfaces() {
		o.Log.Info("attached", "interface", i.Name, "driver", i.Driver, "xdpMode", i.XDPMode, "zeroCopy", i.ZeroCopy, "queues", i.Queues)
	}
	controller, err := ctrl.Start(forwarder, o.Log)
	if err != nil {
		return err
	}
	defer controller.Close()

	a := newAppliance(controller, source, file.Startup, stateDir, o)
	a.forwarder, a.status.Config.BPFDir = forwarder, forwarder.PinDir()
	if source != nil {
		defer source.Close()
	}
	if err := a.begin(context.WithoutCancel(ctx), file, drained); err != nil {
		return err
	}
	forwarder.KeepAlive()
	stopLog := make(chan struct{})
	defer close(stopLog)
	go a.flowLog.Run(forwarder.FlowLog(), stopLog)
	serving, stopServing := context.WithCancel(context.WithoutCancel(ctx))
	defer stopServing()
	listeners.serve(serving, a)
	defer listeners.close()
	a.notify(daemon.SdNotifyReady)
	go a.feedWatchdog(serving)
	go a.keepDrains(serving)
	o.Log.Info("serving", "version", o.Version, "vips", len(file.Model.VIPs), "stateDir", stateDir)

	for {
		select {
		case <-ctx.Done():
			o.Log.Info("stopping")
			a.notify(daemon.SdNotifyStopping)
			if errors.Is(context.Cause(ctx), ErrInterrupted) && engine.Persistence == fastpath.PersistIfPossible {
				forwarder.Discard()
			}
			controller.Resign()
			return nil
		case <-o.Reload:
			a.notify(daemon.SdNotifyReloading)
			_ = a.Reload(ctx) // it is logged
			a.notify(daemon.SdNotifyReady)
		}
	}
}

// newSource returns nil if the file names no cluster.
func newSource(file *config.File, stateDir string, o Options) (*k8s.Source, error) {
	if !file.Kubernetes.Enabled {
		return nil, nil
	}
	options := sourceOptions(file)
	options.StateDir, options.Log = stateDir, o.Log
	return k8s.New(options)
}

func sourceOptions(file *config.File) k8s.Options {
	return k8s.Options{Kubeconfig: file.Kubernetes.Kubeconfig, Namespace: file.Kubernetes.Namespace, Policies: file.Kubernetes.Policies}
}

func engineOf(file *config.File, persist bool, log *slog.Logger) fastpath.Config {
	c := fastpath.Config{Interfaces: file.Interfaces, XDPMode: file.XDPMode, CPUs: file.CPUs, BusyPoll: file.BusyPoll, MaxFlows: file.MaxFlows, Express: file.Express, Log: log}
	c.NoZeroCopy = !file.ZeroCopy
	c.PinDir, c.Persistence, c.PersistFor = file.BPFDir, file.Persist, file.PersistFor
	if persist {
		c.Persistence = fastpath.PersistAlways
	}
	return c
}

// canonicalPath spells a folder that exists in one way, however it was named.
func canonicalPath(dir string) string {
	if absolute, err := filepath.Abs(dir); err == nil {
		dir = absolute
	}
	if resolved, err := filepath.EvalSymlinks(dir); err == nil {
		dir = resolved
	}
	return dir
}
