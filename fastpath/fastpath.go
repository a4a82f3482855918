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

	"github.com/weir-lb/weir/bpf"
	"github.com/weir-lb/weir/fastpath/internal/flow"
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
	// NoZeroCopy keeps all sockets in copy mode.
	NoZeroCopy bool
	MaxFlows   int
	// PinDir, unless empty, is a folder on a BPF file system. There the programs and the flows
	// outlast the process, and the next Open adopts them.
	PinDir string
	// Persistence says whether PinDir is used.
	Persistence Persistence
	// Owner tells this appliance's pins from those of another in the same network namespace.
	Owner string
	// PersistFor is how long pinned programs take packets without a process. Zero is for ever. See KeepAlive.
	PersistFor time.Duration
	// Express has XDP itself forward the packets of established flows.
	Express bool
	Log     *slog.Logger
}

// A Forwarder is the steering programs, the flow table and the workers. Its
// methods are for one goroutine at a time.
type Forwarder struct {
	maps      *bpf.Maps
	publisher *publisher
	claims    claims
	pool      *workerPool
	mirror    *Mirror
	adopted   bool
	lease     lease

	stop    chan struct{}
	running sync.WaitGroup
}

// Open attaches to the interfaces and starts the workers. Until the first Apply, they forward only the flows that they have adopted.
func Open(c Config) (_ *Forwarder, err error) {
	if len(c.Interfaces) < 1 || len(c.Interfaces) > MaxInterfaces || c.MaxFlows < MinFlows || c.MaxFlows > MaxFlows {
		return nil, fmt.Errorf("need 1-%d interfaces, and room for %d-%d flows", MaxInterfaces, MinFlows, MaxFlows)
	}
	links, err := findLinks(c.Interfaces)
	if err != nil {
		return nil, err
	}
	pool, err := newWorkerPool(c, links)
	if err != nil {
		return nil, err
	}
	f := &Forwarder{pool: pool, stop: make(chan struct{})}
	pool.pins, err = pool.choosePins()
	if err != nil {
		return nil, errors.Join(fmt.Errorf("persist: %w", err), pool.close())
	}
	defer func() {
		if err != nil {
			_ = f.Abort()
		}
	}()
	if err := pool.pins.setOwner(c.Owner); err != nil {
		return nil, err
	}
	flows, err := f.openMaps(c)
	if err != nil {
		return nil, err
	}
	if pool.pins != nil {
		f.lease.begin(f.maps, c.PersistFor)
	}
	flows.SetLinks(fingerprint(links)) // before any new program reads a hop
	f.claims, f.pool.maps = claims{maps: f.maps, users: make(map[bpf.Claim]int)}, f.maps
	if c.Express {
		f.pool.lane, err = newLane(f.maps, links)
		if err != nil {
			return nil, err
		}
		if fenced() {
			c.Log.Warn("the express lane is slower without CAP_PERFMON; grant it")
		}
	}

	plan, err := f.pool.survey()
	if err != nil {
		return nil, err
	}
	f.pool.cpus, err = f.pool.placeWorkers(plan)
	if err != nil {
		return nil, err
	}
	f.publisher, err = newPublisher(flows, links, len(f.pool.cpus))
	if err != nil {
		return nil, err
	}
	f.publisher.lane = f.pool.lane
	if f.mirror = f.publisher.newMirror(monotonic); f.adopted {
		f.publisher.inherit()
	}
	for id := range f.pool.cpus {
		f.pool.engines = append(f.pool.engines, f.publisher.newEngine(id))
	}

	// A busy worker keeps its P, and timers run late unless others are left for them.
	runtime.GOMAXPROCS(max(runtime.GOMAXPROCS(0), len(f.pool.cpus)+2))
	if err := f.pool.start(plan); err != nil {
		return nil, err
	}
	f.running.Go(f.sweep)
	f.running.Go(func() { f.pool.courier.run(f.stop) })
	f.running.Go(func() { f.pool.watchLinks(f.stop) })
	return f, nil
}

func (f *Forwarder) sweep() {
	sweeper := f.publisher.newSweeper()
	ticker := time.NewTicker(sweepInterval)
	defer ticker.Stop()
	for {
		select {
		case <-f.stop:
			return
		case <-ticker.C:
			sweeper.sweep(monotonic())
		}
	}
}

// Faults lists the reasons why some traffic would be lost. Nothing should be announced while there are any.
func (f *Forwarder) Faults() []string { return f.pool.faults() }

// Apply makes all of u take effect at once. It keeps the slices of u.Host, and
// u may name each Key only once.
func (f *Forwarder) Apply(u Update) error {
	old := f.publisher.current.Load()
	if err := f.publisher.publish(u); err != nil {
		return err
	}
	return f.claims.follow(old, f.publisher.current.Load(), u)
}

// Close stops forwarding, and leaves nothing attached unless it is pinned.
func (f *Forwarder) Close() error {
	close(f.stop)
	f.running.Wait()
	f.lease.end()
	err := errors.Join(f.StopCapture(), f.pool.close()) // a pinned lane goes on
	if f.maps != nil {
		err = errors.Join(err, f.maps.Close())
	}
	if f.pool.pins != nil {
		err = errors.Join(err, f.pool.pins.close())
	}
	return err
}
