package fastpath

import (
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
	case kind == packet.Fragment:
		e.drop(dropFragment)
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

// An ICMP error is longer than its cause, so a forged source must not draw many.
var unreachableRule = limit.NewRule(0, 100, 100, 1)

// refuse tells the sender of a dropped packet at once, so that it need not wait for a timeout.
func (e *engine) refuse(j *job) {
	if j.Flags&packet.RST != 0 || !plausibleSender(j) {
		return
	}
	switch sender := e.sender(j); {
	case j.Tuple.Protocol() == packet.TCP:
		if e.intact(j) {
			j.AnswerReset()
			j.out = sender
			e.count.resets++
		}
	case e.limiter.Allow(&unreachableRule, e.limiter.Source(&unreachableRule, &j.Tuple), e.now) && e.intact(j) && j.AnswerUnreachable():
		j.out = sender
		e.count.unreachables++
	}
}

// intact verifies the checksums of a TCP or UDP packet.
func (e *engine) intact(j *job) bool {
	if e.table.links[e.in].unfinished {
		j.FinishChecksum()
	}
	return j.Intact()
}

// plausibleSender reports whether an answer to j would reach one other host.
func plausibleSender(j *job) bool {
	src, dst := j.Tuple.Src(), j.Tuple.Dst()
	return src.IsHost() && !j.SrcMAC().IsGroup() && (src.Head != dst.Head || src.Tail != dst.Tail)
}
