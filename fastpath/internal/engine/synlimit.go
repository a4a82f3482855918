package engine

import (
	"github.com/weir-lb/weir/fastpath/internal/counters"
	"github.com/weir-lb/weir/fastpath/internal/limit"
	"github.com/weir-lb/weir/fastpath/internal/table"
)

// limitSYNs takes a token for each SYN, whether it has a flow or not, and returns those that found none.
func (e *Engine) limitSYNs(syns jobSet) (refused jobSet) {
	var (
		services [BatchSize]*table.Service
		sources  [BatchSize]limit.Source
		limited  jobSet
		n        int
	)
	for ; syns != 0; syns = syns.rest() {
		tuple := &e.Jobs[syns.first()].Tuple
		if s := e.table.Service(tuple.Dst()); s != nil && s.Limit.Active() {
			services[n] = s
			sources[n] = e.limiter.Source(&s.Limit, tuple)
			limited |= only(syns.first())
			n++
		}
	}
	e.limiter.Prefetch(sources[:n])

	for i, s := range services[:n] {
		if !e.limiter.Allow(&s.Limit, sources[i], e.now) {
			e.dropFor(s, counters.DropRateLimited)
			refused |= only(limited.first())
		}
		limited = limited.rest()
	}
	return refused
}
