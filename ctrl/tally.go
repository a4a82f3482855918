package ctrl

import "slices"

var backendStates = [...]BackendState{Healthy, Pending, Draining, BackendDrained, Unready, Unhealthy, Unreachable}

// A tally counts a VIP's backends. Reports need that of every VIP, every few seconds, on the control goroutine.
type tally struct {
	byState [len(backendStates)]int32
	closed  int32
}

func tallyOf(judged []judgement) (t tally) {
	for _, j := range judged {
		t.byState[slices.Index(backendStates[:], j.state)]++
		if j.portClosed {
			t.closed++
		}
	}
	return t
}

func (t *tally) count(state BackendState) int {
	return int(t.byState[slices.Index(backendStates[:], state)])
}

// closedPorts counts the backends for which a VIP that fails open keeps its route. Silent ones
// do not count, since another appliance may reach them.
func (t *tally) closedPorts() int { return int(t.closed) }
