package targets

import "github.com/weir-lb/weir/fastpath/internal/flow"

// orphaned names the targets that ended while they had open flows. Another appliance may
// still have those flows, so flow sync should ask for them again if such a target comes back.
type orphaned struct {
	names   map[flow.Name]bool
	revived bool
}

// At this many names, all are forgotten.
const maxOrphaned = 1 << 16

func (o *orphaned) add(name flow.Name) {
	if o.names == nil || len(o.names) == maxOrphaned {
		o.names = make(map[flow.Name]bool)
	}
	o.names[name] = true
}

func (o *orphaned) revive(name flow.Name) {
	if o.names[name] {
		o.revived = true
		delete(o.names, name)
	}
}

// TakeRevived reports whether, since the last call, Open has brought back a target that ended with open flows.
func (s *Set) TakeRevived() bool {
	revived := s.orphaned.revived
	s.orphaned.revived = false
	return revived
}
