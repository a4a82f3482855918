package engine

import (
	"cmp"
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

// withdraw takes back a SYN that needsCookie has counted, and that has been refused. The service may be nil.
func (e *Engine) withdraw(s *table.Service) {
	if s != nil && s.CountsHandshakes() && !e.dryRun {
		s.Stress.Flood.Withdraw()
	}
}

// answerCookies turns SYNs into their SYN-ACKs. The window is zero, since no backend could take data yet.
// Each step has a loop of its own, so that the processor overlaps one packet's with the next one's.
func (e *Engine) answerCookies() {
	syns := e.cookies
	e.cookies = e.cookies[:0]
	key, now := e.cookieKey(), e.wallTime()
	for i := range syns {
		c := &syns[i]
		syn := c.job.Segment()
		c.syn = synproxy.SYN{ISN: syn.Seq, HasData: syn.Len > 0}
		c.options = c.job.Options()
		c.job.Out = e.adjacencyBack(c.job)
	}
	for i := range syns {
		c := &syns[i]
		c.cookie = key.Cookie(&c.job.Tuple, c.syn, synproxy.Encode(c.options), now)
	}
	for i := range syns {
		e.answerCookie(&syns[i])
	}
	e.countCookies(syns)
}

// A cookieSYN is a job that is to be answered with a cookie.
type cookieSYN struct {
	job     *Job
	stress  *table.Stress
	options packet.Options
	syn     synproxy.SYN
	cookie  uint32
}

func (e *Engine) answerCookie(c *cookieSYN) {
	j := c.job
	if j.Out == 0 {
		e.Drop(counters.DropNoNextHop)
		return
	}
	overhead := j.Tuple.SegmentOverhead()
	mss := cmp.Or(int(c.stress.BackendMSS.Get()), usualMTU-overhead)
	ours := c.options
	ours.MSS = uint16(min(mss, e.table.Links[j.In].MTU-overhead))
	ours.Scale = synproxy.Scale

	j.AnswerSegment(packet.Segment{Seq: c.cookie, Ack: c.syn.ISN + 1, Flags: packet.SYN | packet.ACK}, ours)
	j.SetMACs(e.table.Links[j.Out.Link()].MAC, j.Out.MAC())
}

// countCookies adds each service's run of them at once, so that a flood's workers seldom write to one counter.
func (e *Engine) countCookies(syns []cookieSYN) {
	e.flows.NoteCookie(e.tick)
	first := 0
	for i := range syns {
		if i+1 == len(syns) || syns[i+1].stress != syns[i].stress {
			syns[i].stress.Cookies.Add(uint64(i + 1 - first))
			first = i + 1
		}
	}
}

func (e *Engine) cookieKey() synproxy.Key { return e.flows.CookieKey() }

func (e *Engine) wallTime() time.Duration { return e.now + time.Duration(e.shared.WallOffset.Load()) }

// redeemCookie reports whether c's packet ends a handshake that began with a cookie, and then describes that in c.
func (e *Engine) redeemCookie(c *candidate) bool {
	j := c.job
	if c.service.SYNProxy == spec.ProxyNever || !j.Tuple.HasHandshake() || !e.expectsCookies() {
		return false
	}
	if j.Flags&(packet.SYN|packet.RST|packet.ACK) != packet.ACK || j.Part != packet.Whole {
		return false
	}
	s := j.Segment()
	syn, code, good := e.cookieKey().Redeem(&j.Tuple, s, e.wallTime())
	if !good || !e.verify(j) {
		return false
	}
	c.redeemed = flow.Idle(flow.NewProgress(syn.ISN+1, s.Ack))
	c.handshake = newHandshake(code, s.Window, syn.HasData)
	return true
}

// expectsCookies is false while none can be on its way, so that nobody gets to guess at them.
func (e *Engine) expectsCookies() bool {
	return e.flows.MadeCookie(e.tick, synproxy.MaxLifetime) || e.shared.Current.Sync.HasPeers()
}
