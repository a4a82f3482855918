package flow

import "time"

// A young flow under NAT counts its datagrams in its Numbers, so that its port is not given away while an answer
// is due. The client's half has its requests, and when the oldest unanswered one came. The backend's has how many
// of those it has answered, and all its datagrams.

// A flow with more datagrams in one direction is a stream. It is counted no more, and so may take the express lane.
const maxExchanges = 4

func firstDatagram(now Tick) Numbers { return Numbers{Client: NewProgress(1, uint32(now))} }

// awaitsAnswer is for the numbers of a young flow.
func (n Numbers) awaitsAnswer() bool { return n[Client].Sent() > n[Backend].Sent() }

// datagram also returns how long the client has waited, if this is an answer that was due.
func (c *connection) datagram(from Side, now Tick) (waited time.Duration, answered bool) {
	if c.status&young != 0 {
		waited, answered = c.countDatagram(from, now)
	}
	switch state := c.state(); {
	case state == Unanswered && from == Backend && c.status.number() != 0: // see NeedsSecondExchange
		c.enter(Unconfirmed, 0, 0)
	case state == Unanswered && from == Backend:
		c.enter(Answered, 0, 0)
	case state == Unanswered && !c.twoWay(): // no answer will pass here
		c.enter(Streaming, 0, 0)
	case (state == Answered || state == Unconfirmed) && from == Client:
		c.enter(Streaming, 0, 0)
	}
	return waited, answered
}

// TakeUnassured is Plan and Take for a datagram under NAT whose flow may not become assured. It is counted all the same.
func (w *Writer) TakeUnassured(q *Query, now Tick) {
	var s Step
	for { // the other direction may get there first
		if live := w.Plan(q, now, &s); !live {
			return
		}
		if s.Assures() {
			s.after.enter(Unconfirmed, 0, 0)
		}
		if taken := w.Take(&s); taken {
			return
		}
	}
}

func (c *connection) countDatagram(from Side, now Tick) (waited time.Duration, answered bool) {
	requests, since := c.numbers[Client].Sent(), Tick(c.numbers[Client].Acked())
	answers, datagrams := c.numbers[Backend].Sent(), c.numbers[Backend].Acked()
	due := c.numbers.awaitsAnswer()
	if from == Client {
		requests++
		if !due {
			since = now
		}
	} else {
		datagrams++
		if due {
			answers++
		}
	}
	c.numbers = Numbers{NewProgress(requests, uint32(since)), NewProgress(answers, datagrams)}
	c.status = c.status.with(young, max(requests, datagrams) <= maxExchanges)
	return now.Sub(since), due && from == Backend
}
