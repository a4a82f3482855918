package flow

import "github.com/weir-lb/weir/fastpath/internal/packet"

// A Shift joins the two connections of a SYN proxy: that with the client, which was promised a sequence number,
// a window scale and an MSS, and that with the backend, which then chose its own.
type Shift struct {
	// Delta is the backend's first sequence number, less the one that the client was given.
	Delta   uint32
	MSS     uint16            // the backend's
	Rescale [2]packet.Rescale // by the Side that sends the window
}

// From returns what is done to one side's segments.
func (s Shift) From(side Side) packet.Renumbering {
	if side == Client {
		return packet.Renumbering{Ack: s.Delta, Rescale: s.Rescale[Client]}
	}
	return packet.Renumbering{Seq: -s.Delta, Rescale: s.Rescale[Backend]}
}

// word is what pinned tables store, and bpf/flow.h reads.
func (s Shift) word() uint64 {
	return uint64(s.Delta) | uint64(s.MSS)<<32 | uint64(s.Rescale[Client])<<48 | uint64(s.Rescale[Backend])<<56
}

func (t *Table) shift(n uint32) Shift {
	word := t.extensions[n].shift.Load()
	return Shift{uint32(word), uint16(word >> 32), [2]packet.Rescale{packet.Rescale(word >> 48), packet.Rescale(word >> 56)}}
}

// Shift returns that of f's flow, if it has one by now.
func (t *Table) Shift(f *Flow) (Shift, bool) {
	n := f.entry.slot()
	shift := t.shift(n)
	c := control(t.slots[n].control.Load())
	return shift, c.sameFlow(f.control) && c.status().Shifted()
}

// Join establishes a flow that is Connecting, unless that has changed since f was read. It updates f.
func (w *Writer) Join(f *Flow, shift Shift, numbers Numbers) bool {
	n := f.entry.slot()
	if w.Changed(f) {
		return false
	}
	w.extensions[n].shift.Store(shift.word())
	old := w.slots[n].numbers()
	if moved := w.move(n, f.control, f.Status().to(Established, 0, 0).WithShift()); !moved {
		return false
	}
	w.slots[n].setNumbers(old, numbers)
	return w.Refresh(f)
}
