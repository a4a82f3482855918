package flow

import "iter"

// A Ref names a target, which is a backend or a gateway, for one generation of
// its id. Ending the generation cuts off all its flows with one store.
type Ref uint64

const generationMask = 1<<31 - 1

// ID is the target's place in the array.
func (r Ref) ID() uint32 { return uint32(r) }

// Health is a target's state.
type Health uint32

// The states of a target.
const (
	Gone Health = iota // has left the model, and loses all its flows
	Down               // keeps its TCP flows, and gets no new ones
	Up
	Draining // keeps all its flows, and gets no new ones
)

// NeedsWorker may be added to the Health in SetTarget. Only XDP reads it, and leaves such a target's packets to the workers.
const (
	NeedsWorker Health = 4
	healthMask         = NeedsWorker - 1
)

// Target returns the state of r and the way to it.
func (t *Table) Target(r Ref) (Adjacency, Health) {
	target := &t.targets[r.ID()]
	// In this order, the hop of an id's next owner is never taken for ours.
	hop, status := target.hop.Load(), target.status.Load()
	if status>>32 != uint64(r)>>32 {
		return 0, Gone
	}
	return Adjacency(hop), Health(status) & healthMask
}

// NewTarget starts the next generation of an id, in state Gone. Only one goroutine may change targets.
func (t *Table) NewTarget(id uint32) Ref {
	status := &t.targets[id].status
	generation := (status.Load()>>32 + 1) & generationMask << 32
	status.Store(generation)
	return Ref(generation | uint64(id))
}

// SetTarget takes effect on the next packet of each of r's flows.
func (t *Table) SetTarget(r Ref, hop Adjacency, health Health) {
	target := &t.targets[r.ID()]
	target.hop.Store(uint64(hop))
	target.status.Store(uint64(r)>>32<<32 | uint64(health))
}

// A Name says what a target stands for, to the next process. Zero is none.
type Name uint64

// Name is for the goroutine that changes targets.
func (t *Table) Name(r Ref) Name { return t.names[r.ID()] }

// SetName is for the goroutine that changes targets.
func (t *Table) SetName(r Ref, name Name) { t.names[r.ID()] = name }

// Targets yields the latest generation of each id that has had one.
func (t *Table) Targets() iter.Seq2[Ref, Name] {
	return func(yield func(Ref, Name) bool) {
		for id := range t.targets {
			if status := t.targets[id].status.Load(); status != 0 && !yield(Ref(status>>32<<32|uint64(id)), t.names[id]) {
				return
			}
		}
	}
}

// Back is the way from a NAT flow to its client: through a gateway that the
// routing table chose, or else to the neighbour that its packets come from.
// The zero Back is neither.
type Back uint64

const viaGateway = 1 << 63

// BackVia returns the way through a gateway.
func BackVia(gateway Ref) Back { return Back(gateway) | viaGateway }

// BackTo returns the way to a neighbour.
func BackTo(sender Adjacency) Back { return Back(sender) }

// Gateway returns the gateway, if b has one.
func (b Back) Gateway() (Ref, bool) { return Ref(b &^ viaGateway), b&viaGateway != 0 }
