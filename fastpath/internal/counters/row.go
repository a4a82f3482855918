package counters

import "github.com/weir-lb/weir/fastpath/internal/flow"

// A Row is one cache line of counters for one id. A service's row is indexed by
// DropReason, and a backend's by the constants below.
type Row [8]Counter

// The columns of a backend's Row.
const (
	PacketsFrom = 0 // plus flow.Side
	BytesFrom   = 2 // plus flow.Side
	FlowsOpened = 4
)

// Plus adds column by column.
func (r Row) Plus(other Row) Row {
	for i := range r {
		r[i] += other[i]
	}
	return r
}

// Minus subtracts column by column.
func (r Row) Minus(other Row) Row {
	for i := range r {
		r[i] -= other[i]
	}
	return r
}

// Reversed swaps the two sides.
func (r Row) Reversed() Row {
	for _, column := range []flow.Side{PacketsFrom, BytesFrom} {
		client, backend := column+flow.Client, column+flow.Backend
		r[client], r[backend] = r[backend], r[client]
	}
	return r
}

// Traffic counts IP packets and their bytes, from the outside (In) and to it (Out).
type Traffic struct {
	PacketsIn   uint64 `json:"packetsIn"`
	BytesIn     uint64 `json:"bytesIn"`
	PacketsOut  uint64 `json:"packetsOut"`
	BytesOut    uint64 `json:"bytesOut"`
	FlowsOpened uint64 `json:"flowsOpened"`
	Flows       uint64 `json:"flows"` // open now, wherever they were opened
	// DormantFlows are not among those. They are connections without NAT that have fallen silent, and may be dead.
	DormantFlows uint64 `json:"dormantFlows"`
}

// Traffic names the columns of a backend's Row.
func (r Row) Traffic(openFlows, dormantFlows int) Traffic {
	return Traffic{
		PacketsIn:    uint64(r[PacketsFrom+flow.Client]),
		BytesIn:      uint64(r[BytesFrom+flow.Client]),
		PacketsOut:   uint64(r[PacketsFrom+flow.Backend]),
		BytesOut:     uint64(r[BytesFrom+flow.Backend]),
		FlowsOpened:  uint64(r[FlowsOpened]),
		Flows:        uint64(openFlows),
		DormantFlows: uint64(dormantFlows),
	}
}

// Drops names the columns of a service's Row.
func (r Row) Drops() map[string]uint64 { return byReason(r[:serviceDropReasons]) }
