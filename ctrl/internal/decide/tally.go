package decide

import (
	"slices"

	"github.com/weir-lb/weir/ctrl/model"
)

var states = [...]State{Healthy, Pending, Draining, Drained, Unready, Unhealthy, Unreachable}

// A Tally counts backends, of one VIP or of many, so that no report or rule has to walk them.
type Tally struct {
	byState  [len(states)]int32
	closed   int32
	answered int32
}

// TallyOf counts the judgements of a VIP's backends.
func TallyOf(vip model.VIP, judgements []Judgement) (t Tally) {
	for _, j := range judgements {
		t.byState[slices.Index(states[:], j.State)]++
		if j.PortClosed {
			t.closed++
		}
	}
	if vip.HealthCheck.Type != model.ProbeNone {
		t.answered = int32(t.Count(Healthy)) + t.closed
	}
	return t
}

// Count returns how many backends are in a state.
func (t *Tally) Count(state State) int { return int(t.byState[slices.Index(states[:], state)]) }

// ClosedPorts counts the backends that are PortClosed. A VIP that fails open keeps its route for those, but
// not for silent ones, which another appliance may reach.
func (t *Tally) ClosedPorts() int { return int(t.closed) }

// Answered counts the backends that a probe has shown to be within reach: by passing, or by a closed port.
func (t *Tally) Answered() int { return int(t.answered) }

// Replace takes one part out of a sum, and puts another in.
func (t *Tally) Replace(old, next Tally) {
	for i := range t.byState {
		t.byState[i] += next.byState[i] - old.byState[i]
	}
	t.closed += next.closed - old.closed
	t.answered += next.answered - old.answered
}
