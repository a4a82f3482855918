package fastpath

import (
	"net/netip"
	"time"

	"github.com/weir-lb/weir/fastpath/internal/flow"
	"github.com/weir-lb/weir/fastpath/internal/packet"
)

// A Forecast is what would become of a flow's first packet.
type Forecast struct {
	// Existing is the flow that the table has for it. Its packets follow that, unless it is Outlived. Reply says that they are the backend's.
	Existing        *Entry
	Outlived, Reply bool

	// The rest is for a new flow.
	Service Key // invalid if none would take it
	Leaves  bool
	InRange bool
	// Rule counts from one. It is zero if none matches, and Ruled is false if none could.
	Rule           int
	Ruled, Allowed bool
	// Throttled counts the workers, of which the network card picks one, that have no token for its source.
	Throttled, Workers int

	Drop    string // the reason, or empty if it is forwarded
	Refused bool   // the client is told of the drop
	// Flow is the new one. Its source port is the first that would be tried.
	Flow Entry
	Hop  Hop // with no MAC address while that is unknown
}

// Explain takes a flow's first packet through an engine that changes nothing. Both ends must be in one family.
func (f *Forwarder) Explain(protocol uint8, from, to netip.AddrPort) (Forecast, error) {
	var tuple packet.Tuple
	tuple.Set(packet.NewEndpoint(protocol, from), packet.NewEndpoint(protocol, to))
	return f.publisher.explain(tuple, f.pool.engines, monotonic())
}

func (p *publisher) explain(tuple packet.Tuple, workers []*engine, now time.Duration) (Forecast, error) {
	if p.understudy == nil {
		c, err := newCounters()
		if err != nil {
			return Forecast{}, err
		}
		p.understudy = p.engineWith(c)
		p.understudy.rehearsing = true
	}
	e := p.understudy
	j := e.stage(tuple, now)
	forecast, before := e.existing(*j), e.count.drops
	forecast.Workers = len(workers)
	if s := e.table.serviceFor(&tuple); s != nil {
		forecast.Service, forecast.Leaves, forecast.InRange = s.key, s.leaves(&tuple), s.admits(tuple.Src())
		forecast.Rule, forecast.Ruled = s.guard.fresh.Match(&tuple, forecast.Leaves)
		forecast.Allowed = s.guard.fresh.Allows(&tuple, forecast.Leaves)
		for _, w := range workers {
			if j.Flags.Opens() && !forecast.Leaves && s.limit.Active() && w.limiter.Empty(&s.limit, w.limiter.Source(&s.limit, &tuple), now) {
				forecast.Throttled++
			}
		}
	}
	c := &candidate{job: j}
	if forecast.Throttled == forecast.Workers {
		e.drop(dropRateLimited)
	} else if c.service = e.serviceOf(j); c.service != nil && e.choose(c) {
		forecast.Flow, forecast.Hop = entryOf(&flow.Copy{Spec: c.spec, Seen: e.tick}, e.tick), e.wayOut(c)
	}
	forecast.Drop, forecast.Refused = e.droppedSince(&before), j.out != 0
	return forecast, nil
}

// stage makes a job of a first packet that comes by the route to its source.
func (e *engine) stage(tuple packet.Tuple, now time.Duration) *job {
	e.table, e.now, e.tick = e.current.Load(), now, flow.TickOf(now)
	j := &e.jobs[0]
	j.Buffer, j.Hash = e.scratch[0][:], e.flows.Hash(&tuple)
	way := e.table.hop(Hop{Ifindex: e.table.routing.near(tuple.Src())})
	if gateway, routed := e.table.gatewayBack(&tuple, j.Hash); routed {
		way, _ = e.flows.Target(gateway)
	}
	j.in = uint8(max(way.Link(), 0))
	j.Compose(&tuple, way.MAC(), e.table.links[j.in].mac)
	e.parse(e.jobs[:1])
	return j
}

func (e *engine) existing(j job) Forecast {
	var c flow.Copy
	if !e.flows.Find(&j.Tuple, j.Hash, &j.Flow) || !e.flows.Copy(&j.Flow, &c) {
		return Forecast{}
	}
	_, health := e.flows.Target(j.Flow.Target)
	j.Flags = packet.ACK // from the middle
	return Forecast{Existing: new(entryOf(&c, e.tick)), Outlived: outlived(&j, health) || c.Status.State() == flow.TimedOut, Reply: j.Flow.Side() == flow.Backend}
}

func (e *engine) wayOut(c *candidate) Hop {
	hop := c.backend.hop
	if c.service.leaves(&c.job.Tuple) {
		c.job.Flow.Untracked(&c.spec)
		hop = e.toOutside(c.job)
	}
	switch {
	case hop == 0:
		e.drop(dropNoNextHop)
		return Hop{}
	case hop.Kind() == flow.ToKernel:
		return Hop{Ifindex: e.table.links[hop.Link()].ifindex}
	}
	return Hop{e.table.links[hop.Link()].ifindex, hop.MAC().Bytes()}
}
