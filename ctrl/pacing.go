package ctrl

import (
	"github.com/weir-lb/weir/ctrl/internal/health"
	"github.com/weir-lb/weir/ctrl/model"
)

// To judge a VIP with so many backends, and rebuild its table, takes milliseconds that all others wait for.
const manyBackends = 1000

// pacing has a large VIP follow its probes at most once in each tick, so that a mass failure of its backends
// does not keep the control goroutine from other VIPs. Its first news still counts at once.
type pacing struct {
	// owed has the VIPs that have had their turn in this tick, and whether they have had news since.
	owed map[model.Key]bool
}

// admit reports whether a VIP may be judged now. If not, the next tick has that done.
func (p *pacing) admit(key model.Key) bool {
	if p.owed == nil {
		p.owed = make(map[model.Key]bool)
	}
	_, hadTurn := p.owed[key]
	p.owed[key] = hadTurn
	return !hadTurn
}

func (p *pacing) tick(dirty map[model.Key]bool) {
	for key, owed := range p.owed {
		if owed {
			dirty[key], p.owed[key] = true, false
		} else {
			delete(p.owed, key)
		}
	}
}

// takeResults records a probe's result, and those that are queued behind it.
func (c *Controller) takeResults(first health.Result, queued <-chan health.Result) {
	touched := make(map[model.Key]bool)
	take := func(result health.Result) {
		if !result.Stale() {
			c.verdicts.set(result.Probe, result.Verdict, touched)
		}
	}
	take(first)
	for range len(queued) {
		take(<-queued)
	}
	for key := range touched {
		if v := c.vips[key]; v == nil || len(v.Backends) < manyBackends || c.pacing.admit(key) {
			c.dirty[key] = true
		}
	}
}
