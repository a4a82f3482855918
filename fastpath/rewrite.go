package fastpath

import (
	"github.com/weir-lb/weir/fastpath/internal/flow"
	"github.com/weir-lb/weir/fastpath/internal/packet"
)

// rewrite readies each packet that has a flow for its next hop. It does the usual ones itself, and makes no other call for them.
func (e *engine) rewrite(jobs []job) {
	links, rows := &e.table.links, e.count.rows
	for i := range jobs {
		j := &jobs[i]
		if !j.Found {
			continue
		}
		if j.Flow.Side() == flow.Backend {
			j.backend = e.toClient(j)
		} else if _, routed := j.Flow.Back.Gateway(); !routed && j.Flow.Back != flow.BackTo(e.sender(j)) {
			if !e.followSender(j) {
				continue
			}
		}
		if e.unfinished && j.kind == packet.Transport {
			j.FinishChecksum()
		}

		hop, status := j.backend, j.Flow.Status()
		out := &links[hop.Link()&(MaxInterfaces-1)]
		switch {
		case hop == 0, j.Len() > out.mtu, j.kind != packet.Transport, status.Action() == flow.Encapsulate, status.Action().Translates() && !j.Translate(&j.Flow.Other):
			if !e.rewriteUnusual(j, hop, out) {
				continue
			}
		}
		j.SetMACs(out.mac, hop.MAC())
		j.out = hop
		row, side := &rows[j.Flow.Target.ID()], j.Flow.Side()
		row[packetsFrom+side]++
		row[bytesFrom+side] += counter(j.Len())
	}
}

// rewriteUnusual does all but the MAC addresses for any packet, or disposes of it and returns false.
func (e *engine) rewriteUnusual(j *job, hop flow.Adjacency, out *link) bool {
	status, mtu := j.Flow.Status(), out.mtu
	if status.Action() == flow.Encapsulate {
		mtu = out.tunnelMTU - j.Flow.Other.Overhead()
	}
	switch divided := j.Len() > mtu; {
	case hop == 0:
		e.drop(dropNoNextHop)
		return false
	case divided && !j.CanFragment(mtu):
		if e.drop(dropTooBig); e.complain(j, packet.TooBig(mtu), &tooBigRation) {
			e.count.tooBigs++
		}
		return false
	case status.Action().Translates() && !e.translate(j, divided):
		if e.drop(dropTTL); e.complain(j, packet.TimeExceeded, &exceededRation) {
			e.count.timeExceededs++
		}
		return false
	case divided:
		j.mtu = uint16(mtu)
	case status.Action() == flow.Encapsulate:
		e.encapsulate(&j.Packet, j)
	}
	return true
}

// translate also renames fragments: two senders may have chosen one id, and are about to get one address.
func (e *engine) translate(j *job, divided bool) bool {
	if j.kind == packet.Error {
		quote, _ := j.Quote() // relay has checked it
		return j.TranslateError(&quote, &j.Flow.Other)
	}
	if ported := j.Tuple.HasPorts(); ported && !j.Translate(&j.Flow.Other) || !ported && !j.TranslateOther(&j.Flow.Other) {
		return false
	}
	if j.kind == packet.Fragment {
		j.SetID(j.id)
	} else if divided {
		j.SetID(e.fragments.NewID())
	}
	return true
}
