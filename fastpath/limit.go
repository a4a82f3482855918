package fastpath

import "github.com/weir-lb/weir/fastpath/internal/limit"

// limit takes a token for each SYN, whether it has a flow or not, and returns those that found none.
func (e *engine) limit(syns jobSet) (refused jobSet) {
	var (
		services [batchSize]*service
		sources  [batchSize]limit.Source
		limited  jobSet
		n        int
	)
	for ; syns != 0; syns = syns.rest() {
		tuple := &e.jobs[syns.first()].Tuple
		if s := e.table.service(tuple.Dst()); s != nil && s.limit.Active() {
			services[n], sources[n] = s, e.limiter.Source(&s.limit, tuple)
			limited |= only(syns.first())
			n++
		}
	}
	e.limiter.Prefetch(sources[:n])

	for i, s := range services[:n] {
		if !e.limiter.Allow(&s.limit, sources[i], e.now) {
			e.dropFor(s, dropRateLimited)
			refused |= only(limited.first())
		}
		limited = limited.rest()
	}
	return refused
}
