package health

import "net/netip"

// A lane holds probes that are due. Their owners take turns, so that one with thousands delays no other.
type lane struct {
	due     map[netip.Addr][]*task
	turns   []netip.Addr
	running int
}

func (l *lane) push(t *task) {
	if l.due == nil {
		l.due = make(map[netip.Addr][]*task)
	}
	if len(l.due[t.owner]) == 0 {
		l.turns = append(l.turns, t.owner)
	}
	l.due[t.owner] = append(l.due[t.owner], t)
}

// pop returns nil if none is due.
func (l *lane) pop() *task {
	if len(l.turns) == 0 {
		return nil
	}
	owner := l.turns[0]
	t := l.due[owner][0]
	if l.turns, l.due[owner] = l.turns[1:], l.due[owner][1:]; len(l.due[owner]) > 0 {
		l.turns = append(l.turns, owner)
	} else {
		delete(l.due, owner)
	}
	return t
}
