package flow

import (
	"errors"
	"fmt"
	"iter"

	"github.com/weir-lb/weir/fastpath/internal/mapped"
)

// Version 1 of the layout has no extensions and no sequence numbers. Its header ends with the links. Its index,
// targets and names are as they are now, and so are its slots, up to their last 16 bytes.

type slot1 struct {
	control, target, back uint64
	seen, _               uint32
	head                  [2]struct{ addrs, meta uint64 }
	tail                  [2][3]uint64
	_                     [2]uint32
	owner, _              uint32
}

// In its control word, the state has four bits, the side is bit 6, and the number follows the first byte.
const (
	stateMask1  = 0x0f
	actionMask1 = 0xb0
	challenged1 = 3 // established, and the last packet was a SYN; the other states have kept their numbers
)

var actions1 = map[uint64]Action{0x00: Direct, 0x20: Encapsulate, 0x80: FullNAT, 0x90: DNAT}

// openVersion1 reads the table in place. XDP may go on reading it meanwhile.
func openVersion1(m Memory, h *headerStart) (*Legacy, error) {
	slots := mapped.As[slot1](m.Slots)
	l := &Legacy{targets: mapped.As[target](m.Targets), names: mapped.As[Name](m.Names), links: h.links}
	if len(slots) != int(h.slots) || len(l.names) != len(l.targets) {
		return nil, errors.New("its arrays do not have the sizes of layout 1")
	}
	for n := range slots {
		s := &slots[n]
		if s.control&stateMask1 == 0 {
			continue
		}
		_, known := actions1[s.control&actionMask1]
		if !known || int(max(Ref(s.target).ID(), s.owner)) >= len(l.targets) {
			return nil, fmt.Errorf("slot %d is damaged", n)
		}
		l.Flows++
	}
	l.copies = copiesOfVersion1(slots)
	return l, nil
}

func copiesOfVersion1(slots []slot1) iter.Seq[*Copy] {
	return func(yield func(*Copy) bool) {
		var c Copy
		for n := range slots {
			s := &slots[n]
			if s.control&stateMask1 == 0 {
				continue
			}
			s.copy(&c)
			if !yield(&c) {
				return
			}
		}
	}
}

func (s *slot1) copy(c *Copy) {
	state := State(s.control & stateMask1)
	if state == challenged1 {
		state = Established
	}
	*c = Copy{Seen: Tick(s.seen)}
	c.Status = NewStatus(actions1[s.control&actionMask1], state, Side(s.control>>6&1), uint32(s.control>>8))
	c.Numbers = UnknownNumbers()
	c.Target = Ref(s.target)
	c.Owner = s.owner
	c.Back = Back(s.back)
	for side := range c.Tuples {
		t := &c.Tuples[side]
		t.Meta = s.head[side].meta
		t.Addrs[0] = s.head[side].addrs
		if t.IPv6() {
			copy(t.Addrs[1:], s.tail[side][:])
		}
	}
}
