package engine

import (
	"github.com/weir-lb/weir/fastpath/internal/counters"
	"github.com/weir-lb/weir/fastpath/internal/flow"
	"github.com/weir-lb/weir/fastpath/internal/packet"
	"github.com/weir-lb/weir/fastpath/internal/table"
)

// applyPolicies routes, polices and logs the packets that need it. While no service has such a need, it is not called.
func (e *Engine) applyPolicies(jobs []Job) {
	var logged jobSet
	for i := range jobs {
		j := &jobs[i]
		if !j.Found {
			continue
		}
		policy := e.shared.Current.Policies.Find(j.Flow.Target)
		if policy == nil {
			continue
		}
		if policy.Egress && j.Flow.Side() == flow.Client {
			j.next = e.routeEgress(j)
		}
		if policy.Meter == nil || j.kind == packet.Error {
			continue
		}
		if !e.police(j, policy) {
			e.Drop(counters.DropBandwidth)
			policy.Drops[e.worker].Bandwidth.Add(1)
			j.Found = false
			continue
		}
		if policy.Meter.Log == nil {
			continue
		}
		if e.shared.Log.Count(&j.Query, policy, e.now) {
			logged |= only(i)
		}
	}

	// Ends are logged only now, since the packets before a flow's last may be in this batch too.
	for ; logged != 0; logged = logged.rest() {
		if f := &jobs[logged.first()].Flow; e.flows.Finished(f) {
			e.shared.Log.Finish(f)
		}
	}
}

// police takes j's length from its bandwidth limit, and reports whether that allows it.
func (e *Engine) police(j *Job, policy *table.PacketPolicy) bool {
	fromClient := j.Flow.Side() == flow.Client
	first := &j.Flow.Other
	if fromClient {
		first = &j.Tuple
	}
	direction := &policy.Meter.Inward
	if fromClient == policy.Egress {
		direction = &policy.Meter.Outward
	}
	policer := direction.For(first, policy.Egress)
	return policer == nil || policer.Allow(j.Len(), e.now)
}
