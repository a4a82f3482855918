package record

import (
	"slices"

	"github.com/weir-lb/weir/fastpath/internal/flow"
)

// A State is how far a connection has come, as flow sync numbers it.
type State uint8

// The numbers never change.
var states = [...]struct {
	state     flow.State
	handshake bool // it is a state of the protocols that have one
	name      string
}{
	1:  {flow.Opening, true, "opening"},
	2:  {flow.Accepted, true, "accepted"},
	3:  {flow.Established, true, "established"},
	4:  {flow.Established, true, "established"}, // and its last packet was a SYN; it is only read
	5:  {flow.FinSent, true, "fin-sent"},
	6:  {flow.HalfClosed, true, "half-closed"},
	7:  {flow.Closing, true, "closing"},
	8:  {flow.Leaving, true, "leaving"},
	9:  {flow.Reset, true, "reset"},
	10: {flow.Closed, true, "closed"},
	11: {flow.Answered, false, "answered"},
	12: {flow.Streaming, false, "streaming"},
	13: {flow.Connecting, true, "connecting"},
}

// Flow sync has no numbers for these.
var localStateNames = map[flow.State]string{
	flow.Dormant:     "dormant",
	flow.Unanswered:  "unanswered",
	flow.Unconfirmed: "answered",
	flow.TimedOut:    "expired",
}

var stateNumbers = numberStates()

func numberStates() (numbers [256]State) {
	for n, s := range slices.Backward(states[:]) {
		numbers[s.state] = State(n)
	}
	numbers[flow.Dormant] = numbers[flow.Established] // a peer tells by the idle time
	return numbers
}

// StateOf returns zero for a state that flow sync does not carry.
func StateOf(s flow.State) State { return stateNumbers[s] }

func (s State) known() bool { return s != 0 && int(s) < len(states) }

func (s State) String() string {
	if !s.known() {
		return "unknown"
	}
	return states[s].name
}
