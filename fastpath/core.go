package fastpath

import (
	"sync/atomic"
	"time"

	"github.com/weir-lb/weir/fastpath/internal/affinity"
	"github.com/weir-lb/weir/fastpath/internal/counters"
	"github.com/weir-lb/weir/fastpath/internal/engine"
	"github.com/weir-lb/weir/fastpath/internal/flow"
	"github.com/weir-lb/weir/fastpath/internal/flowlog"
	"github.com/weir-lb/weir/fastpath/internal/fragment"
	"github.com/weir-lb/weir/fastpath/internal/replica"
	"github.com/weir-lb/weir/fastpath/internal/sweep"
	"github.com/weir-lb/weir/fastpath/internal/table"
	"github.com/weir-lb/weir/fastpath/internal/targets"
)

// The affinity table has this many places for each flow, so that its sets seldom overflow.
const affinityPlacesPerFlow = 2

// A core is the part of a Forwarder that lives in plain memory: all but the programs and the sockets.
type core struct {
	flows     *flow.Table
	counters  *counters.All
	fragments *fragment.Store
	log       *flowlog.Log
	publisher *table.Publisher
	engines   []*engine.Engine // by worker
	sweeper   *sweep.Sweeper
	replica   *replica.Replica

	wallOffset atomic.Int64 // see engine.Shared
}

func newCore(flows *flow.Table, links []table.Link, workers int, lane counters.Lane, now func() time.Duration) (*core, error) {
	counts, err := counters.New(workers, targets.Max, lane)
	if err != nil {
		return nil, err
	}
	clients, err := affinity.New(affinityPlacesPerFlow * flows.Cap())
	if err != nil {
		return nil, err
	}
	fragments, err := fragment.New()
	if err != nil {
		return nil, err
	}
	publisher := table.NewPublisher(flows, targets.New(flows, counts), clients, links, workers)
	current := &publisher.Current
	log, err := flowlog.New(flows.Cap(), &current.Policies)
	if err != nil {
		return nil, err
	}

	c := &core{flows: flows, counters: counts, fragments: fragments, log: log, publisher: publisher}
	c.sweeper = sweep.New(current, c.newWriter(counts.Sweeper), fragments)
	shared := engine.Shared{
		Current:    current,
		Counters:   counts,
		Affinity:   clients,
		Fragments:  fragments,
		Log:        log,
		Reminders:  c.sweeper.Reminders(),
		WallOffset: &c.wallOffset,
	}
	for worker, count := range counts.Workers {
		c.engines = append(c.engines, engine.New(shared, worker, c.newWriter(count)))
	}
	c.replica = replica.New(current, c.newWriter(counts.Replica), clients, now)
	return c, nil
}

// newWriter returns a flow.Writer that counts and logs what it does.
func (c *core) newWriter(count *counters.Set) *flow.Writer {
	return c.flows.NewWriter(func(m flow.Move) {
		count.Record(m)
		c.log.Moved(m)
	})
}

// inherit takes stock of a flow table that the last process left. No worker may be running.
func (c *core) inherit() {
	c.publisher.Inherit()
	c.newWriter(c.counters.Sweeper).Recount()
}

func (c *core) table() *table.Table { return c.publisher.Current.Load() }
