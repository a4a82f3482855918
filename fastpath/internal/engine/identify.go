package engine

import (
	"github.com/weir-lb/weir/fastpath/internal/flow"
	"github.com/weir-lb/weir/fastpath/internal/packet"
)

// AppendTuples appends all the tuples by which a capture's filter could know a frame: its own,
// one that it quotes, and its translation. Call it before Process, which changes frames and flows.
func (e *Engine) AppendTuples(tuples []packet.Tuple, frame []byte) []packet.Tuple {
	p := packet.Packet{Frame: frame}
	kind := p.Parse(p.DstMAC())
	tuples = append(tuples, p.Tuple)
	if kind == packet.Error {
		if quote, ok := p.Quote(); ok {
			tuples = append(tuples, quote.Tuple)
		}
	}

	var f flow.Flow
	if e.flows.Find(&p.Tuple, e.flows.Hash(&p.Tuple), &f) {
		return append(tuples, f.Other)
	}
	if s := e.shared.Current.Load().ServiceFor(&p.Tuple); s != nil && s.IsEgress(&p.Tuple) {
		p.Tuple.Set(p.Tuple.Src().At(s.Exit.Endpoint), p.Tuple.Dst())
		return append(tuples, p.Tuple)
	}
	return tuples
}
