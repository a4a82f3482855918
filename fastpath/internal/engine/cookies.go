package engine

import (
	"time"

	"github.com/weir-lb/weir/fastpath/internal/counters"
	"github.com/weir-lb/weir/fastpath/internal/flow"
	"github.com/weir-lb/weir/fastpath/internal/packet"
	"github.com/weir-lb/weir/fastpath/internal/spec"
	"github.com/weir-lb/weir/fastpath/internal/synproxy"
	"github.com/weir-lb/weir/fastpath/internal/table"
)

// The SYN proxy's first half: the handshake with the client, of which nothing is kept. See proxy.go for the second.

// A service is flooded once it has so many more half-open connections than are usual for it.
// That is a quarter of a Linux server's queue.
const floodThreshold = 1024

// Until a backend has announced its MSS, it is taken to have this MTU.
const usualMTU = 1500

// needsCookie counts a SYN for s, and reports whether to answer it here.
func (e *Engine) needsCookie(s *table.Service) bool {
	switch {
	case e.dryRun: // which explains what follows the cookie
		return false
	case !s.CountsHandshakes():
		return s.SYNProxy == spec.ProxyAlways
	}
	return s.Stress.Flood.Begin(e.now, min(floodThreshold, e.flows.Cap()/4))
}

// answerCookie turns a SYN into its SYN-ACK. The window is zero, since no backend could take data yet.
func (e *Engine) answerCookie(s *table.Service, j *Job) {
	out := flow.Adjacency(e.wayBack(j))
	if gateway, routed := flow.Back(out).Gateway(); routed {
		out, _ = e.flows.Target(gateway)
	}
	if out == 0 {
		e.Drop(counters.DropNoNextHop)
		return
	}

	isn, theirs := j.Segment().Seq, j.Options()
	cookie := e.cookieKey().Cookie(&j.Tuple, isn, synproxy.Encode(theirs), e.wallTime())
	link, overhead := &e.table.Links[out.Link()], j.Tuple.SegmentOverhead()
	mss := int(s.Stress.BackendMSS.Get())
	if mss == 0 {
		mss = usualMTU - overhead
	}
	ours := packet.Options{
		MSS:    uint16(min(mss, e.table.Links[j.In].MTU-overhead)),
		Scale:  synproxy.Scale,
		Scales: theirs.Scales,
		SACK:   theirs.SACK,
	}

	answer := j.Tuple.Reversed()
	j.MakeSegment(&answer, packet.Segment{Seq: cookie, Ack: isn + 1, Flags: packet.SYN | packet.ACK}, ours)
	j.SetMACs(link.MAC, out.MAC())
	j.Out = out
	e.countCookie(s)
}

func (e *Engine) cookieKey() synproxy.Key { return e.flows.CookieKey() }

func (e *Engine) wallTime() time.Duration { return e.now + time.Duration(e.shared.WallOffset.Load()) }

// madeCookies counts those of one service within a batch, so that a flood's workers seldom write to one counter.
type madeCookies struct {
	stress *table.Stress
	count  uint64
}

func (e *Engine) countCookie(s *table.Service) {
	if e.cookies.stress != s.Stress {
		e.flushCookies()
		e.cookies.stress = s.Stress
	}
	e.cookies.count++
}

func (e *Engine) flushCookies() {
	if e.cookies.stress != nil {
		e.cookies.stress.Cookies.Add(e.cookies.count)
		e.flows.NoteCookie(e.tick)
		e.cookies = madeCookies{}
	}
}

// redeemCookie reports whether c's packet ends a handshake that began with a cookie, and then describes that in c.
func (e *Engine) redeemCookie(c *candidate) bool {
	j := c.job
	if c.service.SYNProxy == spec.ProxyNever || !j.Tuple.HasHandshake() || !e.expectsCookies() {
		return false
	}
	// Until the window opens, a client sends at most a probe's one byte. More shows that it has opened elsewhere.
	if j.Flags&(packet.SYN|packet.RST|packet.ACK) != packet.ACK || j.Part != packet.Whole || j.Segment().Len > 1 {
		return false
	}

	s := j.Segment()
	isn := s.Seq - 1
	code, good := e.cookieKey().Check(&j.Tuple, isn, s.Ack-1, e.wallTime())
	if !good && s.Next() == s.Seq { // the first ACK was lost, and this is a probe of the window
		isn = s.Seq
		code, good = e.cookieKey().Check(&j.Tuple, isn, s.Ack-1, e.wallTime())
	}
	if !good || !e.verify(j) {
		return false
	}
	c.redeemed = flow.Idle(flow.NewProgress(isn+1, s.Ack))
	c.handshake = newHandshake(code, s.Window)
	return true
}

// expectsCookies is false while none can be on its way, so that nobody gets to guess at them.
func (e *Engine) expectsCookies() bool {
	return e.flows.MadeCookie(e.tick, synproxy.MaxLifetime) || e.shared.Current.Sync.HasPeers()
}
