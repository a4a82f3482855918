package fastpath

import (
	"github.com/weir-lb/weir/fastpath/internal/flow"
	"github.com/weir-lb/weir/fastpath/internal/packet"
)

// relay steers an ICMP error by the packet that it quotes. It neither opens a flow nor keeps one alive.
func (e *engine) relay(j *job) {
	quote, ok := j.Quote()
	if !ok {
		e.drop(dropMalformed)
		return
	}
	tuple := quote.Tuple.Reversed()
	if j.Hash = e.flows.Hash(&tuple); e.flows.Find(&tuple, j.Hash, &j.Flow) {
		var health flow.Health
		if j.backend, health = e.flows.Target(j.Flow.Target); health != flow.Gone {
			j.Found = true
			return
		}
	}

	if !tuple.HasPorts() {
		e.relayFromTunnel(j, &quote)
		return
	}

	// Routers hash an error by its own addresses, so under DSR it seldom comes where its flow is.
	s := e.table.service(tuple.Dst())
	if s == nil || s.kind.Translates() || s.maglev == nil || !s.admits(tuple.Src()) || !s.guard.open.Allows(&tuple, false) {
		e.drop(dropStrayError)
		return
	}
	b := e.pick(s, &tuple, false)
	spec := flow.Spec{Target: b.account.ref, Status: flow.First(tuple.Protocol(), s.kind)}
	spec.Tuples[flow.Backend] = b.tunnel.outer(j.Hash)
	j.Flow.Untracked(&spec)
	j.backend, j.Found = b.hop, true
	e.count.untracked++
}

// relayFromTunnel tells a client that a link on the way to its backend is too narrow (RFC 2003, 4).
func (e *engine) relayFromTunnel(j *job, outer *packet.Quote) {
	quote, ok := j.Inner(outer)
	if !ok {
		e.drop(dropStrayError)
		return
	}
	f, mtu := &j.Flow, j.MTU()-quote.Tunnel.Overhead()
	if mtu <= 0 || !e.flows.Find(&quote.Tuple, e.flows.Hash(&quote.Tuple), f) || f.Other.Src() != quote.Tunnel.Src() || f.Other.Dst() != quote.Tunnel.Dst() {
		e.drop(dropStrayError)
		return
	}
	e.drop(dropTooBig)
	if back := flow.Adjacency(f.Back); back != 0 && e.allows(&tooBigRation, &quote.Tuple) && j.AnswerQuoted(&quote, packet.TooBig(mtu)) {
		j.SetMACs(e.table.links[back.Link()].mac, back.MAC())
		j.out = back
		e.count.tooBigs++
	}
}
