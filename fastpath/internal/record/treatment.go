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
}

func treatmentOf(c *flow.Copy) Treatment {
	if flow.IsEgress(c.Status, &c.Tuples[flow.Client], &c.Tuples[flow.Backend]) {
		return AsEgress
	}
	for t := AsDSR; int(t) < len(treatments); t++ {
		if treatments[t].action == c.Status.Action() {
			return t
		}
	}
	return 0
}
