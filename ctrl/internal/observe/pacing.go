package observe

import "github.com/weir-lb/weir/ctrl/model"

// To judge a VIP with so many backends, and rebuild its table, takes milliseconds that all others wait for.
const manyBackends = 1000

// pacing has a large VIP follow its health checks at most once in each tick, so that a mass failure of its
// backends does not keep the control goroutine from other VIPs. Its first news still counts at once.
//
// The keys are the VIPs that have had their turn in this tick. A value says whether that VIP has had news since.
type pacing map[model.Key]bool

// takeTurn notes news for a VIP, and reports whether that has to wait for the next tick.
func (p pacing) takeTurn(key model.Key) (mustWait bool) {
	_, hadTurn := p[key]
	p[key] = hadTurn
	return hadTurn
}

// tick returns the VIPs that have waited. They have thereby had their turn in the new tick.
func (p pacing) tick() (due []model.Key) {
	for key, hasNews := range p {
		if hasNews {
			due = append(due, key)
			p[key] = false
		} else {
			delete(p, key)
		}
	}
	return due
}
