// Package fastpath forwards packets: Updates in, packets through, Stats out. It
// knows nothing of Kubernetes, BGP, probes or files.
package fastpath

import (
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weir-lb/weir/bpf"
	"github.com/weir-lb/weir/fastpath/internal/flow"
	"github.com/weir-lb/weir/fastpath/xsk"
)

// The bounds of Config.MaxFlows.
const (
	MinFlows = 64
	MaxFlows = flow.MaxFlows
)

// Config is what cannot change while a Forwarder runs.
type Config struct {
	Interfaces []string
	XDPMode    XDPMode
	// CPUs has one entry for each worker. Without any, each queue gets a worker,
	// spread over the CPUs that the process may use.
	CPUs     []int
	BusyPoll bool
	MaxFlows int
	Log      *slog.Logger
}

// A Forwarder is the steering programs, the flow table and the workers. Its
// methods are for one goroutine at a time.
type Forwarder struct {
	maps      *bpf.Maps
	publisher *publisher
	claims    claims
	devices   []*device
	workers   []*worker
	inspector inspector

	stop    chan struct{}
	running sync.WaitGroup
}

// Open attaches to the interfaces and starts the workers. They take no traffic until the first Apply.
func Open(c Config) (_ *Forwarder, err error) {
	if len(c.Interfaces) < 1 || len(c.Interfaces) > MaxInterfaces || c.MaxFlows < MinFlows || c.MaxFlows > MaxFlows {
		return nil, fmt.Errorf("need 1-%d interfaces, and room for %d-%d flows", MaxInterfaces, MinFlows, MaxFlows)
	}
	maps, err := bpf.NewMaps(c.MaxFlows, maxTargets)
	if err != nil {
		return nil, err
	}
	f := &Forwarder{maps: maps, claims: claims{maps: maps, users: make(map[bpf.Claim]int)}, stop: make(chan struct{})}
	defer func() {
		if err != nil {
			_ = f.Close()
		}
	}()

	var links []link
	sockets := xsk.Config{BusyPoll: c.BusyPoll}
	for _, name := range c.Interfaces {
		d, err := openDevice(name, c.XDPMode, maps, c.Log)
		if err != nil {
			return nil, err
		}
		f.devices, links = append(f.devices, d), append(links, d.link)
		sockets.FrameLen = max(sockets.FrameLen, d.mtu+frameOverhead)
		sockets.Copy = sockets.Copy || d.mode == XDPGeneric
	}
	cpus, err := f.placeWorkers(c)
	if err != nil {
		return nil, err
	}
	flows := flow.New(flow.Memory{Header: maps.Header, Index: maps.Index, Slots: maps.Slots, Targets: maps.Targets})
	if f.publisher, err = newPublisher(flows, links, len(cpus)); err != nil {
		return nil, err
	}

	// A busy worker keeps its P, and timers run late unless others are left for them.
	runtime.GOMAXPROCS(max(runtime.GOMAXPROCS(0), len(cpus)+2))
	for id, cpu := range cpus {
		w, err := openWorker(id, len(cpus), cpu, f.devices, sockets)
		if err != nil {
			return nil, err
		}
		w.engine = f.publisher.newEngine(id)
		f.workers = append(f.workers, w)
		if err := f.start(w, c.Log); err != nil {
			return nil, err
		}
	}
	f.running.Go(f.tend)
	return f, nil
}

// placeWorkers returns the CPU of each worker.
func (f *Forwarder) placeWorkers(c Config) ([]int, error) {
	fewest := f.devices[0]
	for _, d := range f.devices {
		if d.queues < fewest.queues {
			fewest = d
		}
	}
	if len(c.CPUs) > fewest.queues {
		c.Log.Warn("more CPUs than queues: each worker needs a queue on every interface", "interface", fewest.name, "queues", fewest.queues,
			"unused", c.CPUs[fewest.queues:], "mend", fmt.Sprintf("ethtool -L %s combined %d", fewest.name, len(c.CPUs)))
	}
	if len(c.CPUs) > 0 {
		return c.CPUs[:min(len(c.CPUs), fewest.queues)], nil
	}

	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return nil, fmt.Errorf("list CPUs: %w", err)
	}
	// From the top, which leaves CPU 0 and its housekeeping alone if there are enough.
	var cpus []int
	for len(cpus) < fewest.queues {
		for cpu := MaxCPU; cpu >= 0 && len(cpus) < fewest.queues; cpu-- {
			if allowed.IsSet(cpu) {
				cpus = append(cpus, cpu)
			}
		}
	}
	return cpus, nil
}

// MaxCPU is the highest CPU to which a worker can be pinned.
const MaxCPU = 1023

func (f *Forwarder) start(w *worker, log *slog.Logger) error {
	w.alive.Store(int64(monotonic()))
	pinned := make(chan error)
	f.running.Go(func() {
		err := w.pin()
		pinned <- err
		if err != nil {
			return
		}
		if err := w.run(); err != nil {
			log.Error("worker stopped", "cpu", w.cpu, "error", err)
		}
	})
	return <-pinned
}

// tend does the slow, periodic work.
func (f *Forwarder) tend() {
	sweeper := f.publisher.newSweeper()
	ticker := time.NewTicker(sweepInterval)
	defer ticker.Stop()
	for {
		select {
		case <-f.stop:
			return
		case <-ticker.C:
			sweeper.sweep(monotonic())
			f.inspector.inspect(f.devices)
		}
	}
}

// Apply makes all of u take effect at once. It keeps the slices of u.Host, and
// u may name each Key only once.
func (f *Forwarder) Apply(u Update) error {
	old := f.publisher.current.Load()
	if err := f.publisher.publish(u); err != nil {
		return err
	}
	return f.claims.follow(old, f.publisher.current.Load(), u)
}

// Close stops forwarding, and leaves nothing attached.
func (f *Forwarder) Close() error {
	close(f.stop)
	for _, w := range f.workers {
		w.stop.Store(true)
		w.umem.Interrupt()
	}
	f.running.Wait()

	var errs []error
	for _, d := range f.devices {
		errs = append(errs, d.close())
	}
	for _, w := range f.workers {
		errs = append(errs, w.umem.Close())
	}
	return errors.Join(append(errs, f.maps.Close())...)
}
