package flow

import (
	"fmt"
	"iter"

	"github.com/weir-lb/weir/fastpath/internal/mapped"
)

// A Legacy is a table that another process has left, in any layout that was released, and that is only to be copied.
type Legacy struct {
	Flows int

	copies  iter.Seq[*Copy]
	targets []target
	names   []Name
	links   uint64
	cookies *cookies // nil if it has none
}

// Fits reports whether the table in m has the present layout and so many slots, so that Adopt can use it in place.
func Fits(m Memory, slots int) bool {
	h := &mapped.As[headerStart](m.Header)[0]
	return h.version == Version && int(h.slots) == slots
}

// OpenLegacy reads a table that does not fit.
func OpenLegacy(m Memory) (*Legacy, error) {
	h := &mapped.As[headerStart](m.Header)[0]
	switch h.version {
	case 1:
		return openVersion1(m, h)
	case Version:
		t, err := Adopt(m)
		if err != nil {
			return nil, err
		}
		return &Legacy{t.Len(), t.All(), t.targets, t.names, h.links, &t.header.cookies}, nil
	}
	return nil, fmt.Errorf("its layout has version %d, and this Weir knows none after %d", h.version, Version)
}

// Inherit fills an empty table with the targets and flows of an old one. It returns how many flows found no room.
func (t *Table) Inherit(old *Legacy, now Tick) (lost int) {
	for id := range min(len(t.targets), len(old.targets)) {
		t.targets[id].status.Store(old.targets[id].status.Load())
		t.targets[id].adjacency.Store(old.targets[id].adjacency.Load())
		t.names[id] = old.names[id]
	}
	t.header.links = old.links
	if old.cookies != nil {
		t.SetCookieKey(old.cookies.load())
		t.header.cookies.madeAt.Store(old.cookies.madeAt.Load())
	}

	w := t.NewWriter(func(Move) {})
	for c := range old.copies {
		if outcome := w.insertCopy(c, now); outcome != Inserted {
			lost++
		}
	}
	return lost
}
