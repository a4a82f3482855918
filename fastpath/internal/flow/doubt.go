package flow

import (
	"time"

	"github.com/weir-lb/weir/fastpath/internal/packet"
)

// A doubt is the kind of a side's last segment, if the numbers do not vouch for that. It may be a stray, or the
// numbers may be out of date, as after a failover. A flow with a doubt is not Steady, so the next segment is looked at.
type doubt uint8

const (
	noDoubt doubt = iota
	doubtedSegment
	doubtedFIN
	doubtedSYN // in place of an acknowledgement, it has an attempt
)

// Two ends agree if each acknowledges, to within this distance, what the other has sent. It allows for data in flight.
const maxInFlight = 1 << 26

func (c *connection) doubt(side Side) doubt { return doubt(c.status >> (doubtShift + 2*side) & 3) }

func (c *connection) setDoubt(side Side, d doubt) {
	shift := doubtShift + 2*side
	c.status = c.status&^(3<<shift) | Status(d)<<shift
}

func (c *connection) doubtSegment(s packet.Segment, from Side) {
	c.doubted[from] = NewProgress(s.Next(), s.Ack)
	if s.Flags&packet.FIN != 0 {
		c.setDoubt(from, doubtedFIN)
	} else {
		c.setDoubt(from, doubtedSegment)
	}
}

func (c *connection) doubtFIN(side Side, number uint32) {
	c.doubted[side] = NewProgress(number, c.numbers[side].Acked())
	c.setDoubt(side, doubtedFIN)
}

// catchUp reports whether s belongs to the connection. If it does, and the numbers are far from it, it moves them.
// Whoever can forge only one side's segments cannot move them, unless that is the only side that passes here.
func (c *connection) catchUp(s packet.Segment, from Side) (trusted bool) {
	other := from ^ 1
	start, end := NewProgress(s.Seq, s.Ack), NewProgress(s.Next(), s.Ack)
	switch {
	case end.Near(c.numbers[from]):
	case !c.twoWay():
		if !c.continuesDoubted(end) {
			return false
		}
		c.numbers[from] = start
	case c.isRetransmission(end, from):
	case end.Near(c.numbers[other].mirrored()):
		c.numbers[from] = start
	case c.isAwaited(s, from):
		c.numbers[from], c.numbers[other] = start, start.mirrored()
	case c.agreesWithDoubted(end, other):
		// Each end is believed only in what it acknowledges, which is what the other's resets are judged by.
		c.numbers[from] = NewProgress(c.doubted[other].Acked(), s.Ack)
		c.numbers[other] = c.numbers[from].mirrored()
		if c.state() == Opening || c.state() == Accepted { // the handshake has ended elsewhere
			c.enter(Established, 0, 0)
		}
	default:
		return false
	}
	return true
}

// isRetransmission reports whether a segment that ends so lies within the data in flight, however much that is.
func (c *connection) isRetransmission(end Progress, from Side) bool {
	own, first := c.numbers[from], c.numbers[from^1].Acked()-reach
	inFlight := own.Sent() - first
	return within(end.Acked(), own.Acked(), reach) && inFlight < maxInFlight && end.Sent()-first <= inFlight
}

func (c *connection) continuesDoubted(p Progress) bool {
	doubted := c.doubted[Client]
	switch c.doubt(Client) {
	case noDoubt:
		return false
	case doubtedSYN:
		return within(p.Sent(), doubted.Sent(), reach)
	}
	return p != doubted && p.Near(doubted)
}

func (c *connection) agreesWithDoubted(p Progress, other Side) bool {
	d := c.doubt(other)
	return (d == doubtedSegment || d == doubtedFIN) && p.near(c.doubted[other].mirrored(), maxInFlight)
}

// settleDoubts takes a trusted segment. That ends each side's doubt, unless its answer may be yet to come.
func (c *connection) settleDoubts(s packet.Segment, from Side, now Tick) {
	for side := Client; side <= Backend; side++ {
		stays := false
		switch c.doubt(side) {
		case doubtedFIN:
			stays = c.settleFIN(side, s, from)
		case doubtedSYN: // the old connection's last segments may cross the new one's SYN
			challenged := from != side && s.Len == 0
			stays = c.twoWay() && !challenged && !attempt(c.doubted[side].Acked()).isOld(now)
		}
		if !stays {
			c.setDoubt(side, noDoubt)
		}
	}
}

// settleFIN lets a trusted segment confirm a side's doubted FIN. It reports whether that may yet be reached.
func (c *connection) settleFIN(side Side, s packet.Segment, from Side) (pending bool) {
	fin, own := c.doubted[side], side == from
	number := fin.Sent()
	switch {
	case !c.awaitsFIN(side):
		return false
	case own && s.Len > 0 && after(s.Seq+s.Len, number-1): // data has taken its place
		return false
	case !own && s.Ack == number, own && !c.twoWay() && reachesFIN(s, number):
		c.close(side, number)
		c.numbers[side] = NewProgress(number, c.numbers[side].Acked())
		return false
	case !own && after(s.Ack, number): // the receiver has gone past it
		return false
	}
	return within(fin.Acked(), c.numbers[side].Acked(), reach) && within(number, c.numbers[side].Sent(), maxInFlight)
}

// reachesFIN reports whether s follows its sender's FIN, or fills the gap before that.
func reachesFIN(s packet.Segment, number uint32) bool {
	return s.Seq == number || s.Len > 0 && s.Seq+s.Len == number-1
}

// An attempt is when a doubted SYN came, over a bit that says whether it has come a second time.
type attempt uint32

// A client sends its SYN again after a second. Linux sends a connection at most two challenge ACKs in that time.
const synInterval = 750 * time.Millisecond

func (a attempt) repeated() bool { return a&1 != 0 }

// isOld reports whether the SYN has had time to be answered.
func (a attempt) isOld(now Tick) bool { return (now<<1).Sub(Tick(a&^1))/2 >= synInterval }

// attemptOf returns that of an earlier copy of a SYN, if nothing has been heard of the connection since.
func (c *connection) attemptOf(s packet.Segment, from Side) (attempt, bool) {
	return attempt(c.doubted[from].Acked()), c.doubt(from) == doubtedSYN && c.doubted[from].Sent() == s.Seq+1
}

func (c *connection) doubtSYN(s packet.Segment, from Side, now Tick) {
	next := attempt(now << 1)
	if last, found := c.attemptOf(s, from); found {
		if !last.isOld(now) {
			return
		}
		next |= 1
	}
	c.doubted[from] = NewProgress(s.Seq+1, uint32(next))
	c.setDoubt(from, doubtedSYN)
}

// StartsOver reports whether q is the SYN of a client that keeps trying, and that the flow's backend does not answer.
// Under NAT that takes three, since a backend may leave one stray SYN without its challenge ACK.
func (t *Table) StartsOver(q *Query, now Tick) bool {
	var s Step
	if live := t.load(&q.Flow, &s); !live {
		return false
	}
	last, found := s.before.attemptOf(q.Segment(), q.Flow.Side())
	return found && last.isOld(now) && (last.repeated() || !s.before.twoWay())
}
