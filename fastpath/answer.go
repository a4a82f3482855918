package fastpath

import (
	"time"

	"github.com/weir-lb/weir/fastpath/internal/flow"
	"github.com/weir-lb/weir/fastpath/internal/limit"
	"github.com/weir-lb/weir/fastpath/internal/packet"
)

// divert deals with a packet that no flow could carry.
func (e *engine) divert(j *job) {
	switch kind := j.kind; {
	case kind == packet.Malformed:
		e.drop(dropMalformed)
	case kind == packet.OtherHost:
		// A switch floods frames that it cannot place, such as another appliance's to a DSR backend.
		e.drop(dropOtherHost)
	case kind == packet.Error:
		e.relay(j)
	case kind != packet.Echo:
		e.drop(dropUnsupported)
	case !plausibleSender(j):
		e.drop(dropBadSource)
	default:
		sender := e.sender(j)
		if !j.AnswerEcho() {
			e.drop(dropMalformed)
			return
		}
		e.count.pings++
		j.out = sender
	}
}

// refuse tells the sender of a dropped packet at once, so that it need not wait for a timeout.
func (e *engine) refuse(j *job) {
	if e.table.unsettled {
		return
	}
	if j.Tuple.Protocol() != packet.TCP {
		if j.Tuple.HasPorts() && (!e.table.isSource(j.Tuple.Dst()) || e.surelyUnknown(j)) && e.complain(j, packet.ClosedPort, &closedPortRation) {
			e.count.unreachables++
		}
	} else if j.Flags&packet.RST == 0 && plausibleSender(j) && e.intact(j) && (j.Flags.Opens() || e.surelyUnknown(j)) {
		j.out = e.sender(j)
		j.AnswerReset()
		e.count.resets++
	}
}

// A stranger is a connection without a flow, and when it was first seen.
type stranger struct {
	hash  flow.Hash
	since time.Duration
}

// surelyUnknown reports whether another machine would have told of j's connection by now.
func (e *engine) surelyUnknown(j *job) bool {
	s := &e.strangers[j.Hash%flow.Hash(len(e.strangers))]
	if s.hash != j.Hash {
		*s = stranger{j.Hash, e.now}
	}
	return s.since < time.Duration(e.horizon.Load())
}

// A ration is how many ICMP errors of one kind a worker sends each second. An
// error may be longer than its cause, so a forged source must not draw many.
type ration struct {
	each, all limit.Rule
}

func newRation(scope uint64, each, all int) ration {
	return ration{limit.NewRule(scope, each, each, 1), limit.NewRule(^scope, all, all, 1)}
}

var (
	closedPortRation = newRation(1, 100, 10_000)
	exceededRation   = newRation(2, 100, 10_000)
	tooBigRation     = newRation(3, 1000, 100_000) // these are shorter than their causes, and transfers wait for them
)

func (e *engine) allows(r *ration, to *packet.Tuple) bool {
	var anyone packet.Tuple
	return e.limiter.Allow(&r.each, e.limiter.Source(&r.each, to), e.now) && e.limiter.Allow(&r.all, e.limiter.Source(&r.all, &anyone), e.now)
}

// complain answers j with an ICMP error if it may: never one about another, or about a later fragment (RFC 1812, 4.3.2.7).
func (e *engine) complain(j *job, c packet.ICMPError, r *ration) bool {
	if j.kind == packet.Error || j.Part == packet.Later || !plausibleSender(j) || !e.allows(r, &j.Tuple) || j.Part == packet.Whole && !e.intact(j) {
		return false
	}
	sender := e.sender(j)
	if j.Found && j.Flow.Side() == flow.Client && isOutbound(j.Flow.Status(), &j.Tuple, &j.Flow.Other) {
		j.Tuple.Set(j.Tuple.Src(), j.Flow.Other.Dst()) // it must not pass for the far end's
	}
	if j.AnswerError(c) {
		j.out = sender
	}
	return j.out != 0
}

// intact verifies the checksums of a packet.
func (e *engine) intact(j *job) bool {
	if e.unfinished {
		j.FinishChecksum()
	}
	return j.Intact()
}

// plausibleSender reports whether an answer to j would reach one other host.
func plausibleSender(j *job) bool {
	src, dst := j.Tuple.Src(), j.Tuple.Dst()
	return src.IsHost() && !j.SrcMAC().IsGroup() && !src.SameAddr(dst)
}
