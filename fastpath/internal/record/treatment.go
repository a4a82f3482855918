package record

import "github.com/weir-lb/weir/fastpath/internal/flow"

// A Treatment is a flow's action, as flow sync numbers it and "weir flows" names it.
type Treatment uint8

// The treatments. Their numbers never change.
const (
	AsDSR Treatment = iota + 1
	AsTunnel
	AsFullNAT
	AsNAT
	AsEgress // the flow leaves for the outside, so its VIP and its Backend are both its destination

	// These flows have a Shift. They have numbers of their own, so that a peer which knows of no shifts refuses them.
	asShiftedFullNAT
	asShiftedNAT
)

var treatments = [...]struct {
	action flow.Action
	name   string
}{
	AsDSR:     {flow.Direct, "dsr"},
	AsTunnel:  {flow.Encapsulate, "tunnel"},
	AsFullNAT: {flow.FullNAT, "fullnat"},
	AsNAT:     {flow.DNAT, "nat"},
	AsEgress:  {flow.FullNAT, "egress"},

	asShiftedFullNAT: {flow.FullNAT, "fullnat"},
	asShiftedNAT:     {flow.DNAT, "nat"},
}

func (t Treatment) shifted() bool { return t == asShiftedFullNAT || t == asShiftedNAT }

// Plain returns t without regard to a Shift.
func (t Treatment) Plain() Treatment {
	switch t {
	case asShiftedFullNAT:
		return AsFullNAT
	case asShiftedNAT:
		return AsNAT
	}
	return t
}

func treatmentOf(c *flow.Copy) Treatment {
	if flow.IsEgress(c.Status, &c.Tuples[flow.Client], &c.Tuples[flow.Backend]) {
		return AsEgress
	}
	for t := AsDSR; int(t) < len(treatments); t++ {
		if treatments[t].action == c.Status.Action() && t.shifted() == c.Status.Shifted() {
			return t
		}
	}
	return 0
}
