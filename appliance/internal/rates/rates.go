// Package rates turns two readings of an appliance's counters into rates. It does not know how they are shown.
package rates

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/weir-lb/weir/appliance/internal/admin"
	"github.com/weir-lb/weir/ctrl"
	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/fastpath"
)

// A Reading holds an appliance's counters at one time. It may leave out the VIPs.
type Reading struct {
	Time   time.Time
	Status admin.Status
	VIPs   []ctrl.VIPStatus
}

// Rates are for each second.
type Rates struct {
	Time    time.Time `json:"time"`
	Express float64   `json:"expressPackets"`
	Workers []Worker  `json:"workers"`
	VIPs    []VIP     `json:"vips"` // the busiest first
}

// A Worker counts packets.
type Worker struct {
	CPU      int                `json:"cpu"`
	Received float64            `json:"received"`
	Sent     float64            `json:"sent"`
	Batch    float64            `json:"batch"` // the mean size
	Drops    map[string]float64 `json:"drops"`
}

// Traffic is that of a VIP or a backend, from clients (In) and to them (Out).
type Traffic struct {
	Name         string  `json:"name"`
	PacketsIn    float64 `json:"packetsIn"`
	PacketsOut   float64 `json:"packetsOut"`
	BitsIn       float64 `json:"bitsIn"`
	BitsOut      float64 `json:"bitsOut"`
	NewFlows     float64 `json:"newFlows"`
	Flows        uint64  `json:"flows"` // that are open, which is no rate
	DormantFlows uint64  `json:"dormantFlows"`
}

// A VIP has its Backends in the order of its status.
type VIP struct {
	Traffic
	Drops    map[string]float64 `json:"drops"`
	Backends []Traffic          `json:"backends"`
}

// seconds is the time between two readings.
type seconds float64

// rate is zero for a counter that has been reset.
func (s seconds) rate(before, after uint64) float64 {
	if after < before {
		return 0
	}
	return float64(after-before) / float64(s)
}

// Between returns the rates from one Reading to a later one. What the first lacks counts from zero.
func Between(before, after Reading) Rates {
	s := seconds(after.Time.Sub(before.Time).Seconds())
	r := Rates{Time: after.Time, VIPs: []VIP{}}
	if before.Status.Express != nil && after.Status.Express != nil {
		r.Express = s.rate(before.Status.Express.Packets, after.Status.Express.Packets)
	}
	for i, w := range after.Status.Workers {
		var earlier fastpath.WorkerStats
		if i < len(before.Status.Workers) {
			earlier = before.Status.Workers[i]
		}
		r.Workers = append(r.Workers, s.worker(earlier, w))
	}
	earlier := make(map[model.Key]ctrl.VIPStatus, len(before.VIPs))
	for _, v := range before.VIPs {
		earlier[v.Key()] = v
	}
	for _, v := range after.VIPs {
		r.VIPs = append(r.VIPs, s.vip(earlier[v.Key()], v))
	}
	slices.SortStableFunc(r.VIPs, func(a, b VIP) int { return BusiestFirst(a.Traffic, b.Traffic) })
	return r
}

func (s seconds) worker(before, after fastpath.WorkerStats) Worker {
	received := s.rate(before.Received, after.Received)
	batches := s.rate(before.Batches, after.Batches)
	return Worker{
		CPU:      after.CPU,
		Received: received,
		Sent:     s.rate(before.Sent, after.Sent),
		Batch:    received / cmp.Or(batches, 1),
		Drops:    s.drops(before.Drops, after.Drops),
	}
}

func (s seconds) vip(before, after ctrl.VIPStatus) VIP {
	v := VIP{
		Traffic:  s.traffic(after.Key().String(), before.Traffic, after.Traffic),
		Drops:    s.drops(before.Drops, after.Drops),
		Backends: []Traffic{},
	}
	earlier := make(map[string]fastpath.Traffic, len(before.Backends))
	for _, b := range before.Backends {
		earlier[b.Name()] = b.Traffic
	}
	for _, b := range after.Backends {
		v.Backends = append(v.Backends, s.traffic(b.Name(), earlier[b.Name()], b.Traffic))
	}
	return v
}

func (s seconds) traffic(name string, before, after fastpath.Traffic) Traffic {
	return Traffic{
		Name:         name,
		PacketsIn:    s.rate(before.PacketsIn, after.PacketsIn),
		PacketsOut:   s.rate(before.PacketsOut, after.PacketsOut),
		BitsIn:       8 * s.rate(before.BytesIn, after.BytesIn),
		BitsOut:      8 * s.rate(before.BytesOut, after.BytesOut),
		NewFlows:     s.rate(before.FlowsOpened, after.FlowsOpened),
		Flows:        after.Flows,
		DormantFlows: after.DormantFlows,
	}
}

func (s seconds) drops(before, after map[string]uint64) map[string]float64 {
	drops := make(map[string]float64)
	for reason, n := range after {
		if n > before[reason] {
			drops[reason] = s.rate(before[reason], n)
		}
	}
	return drops
}

// BusiestFirst orders by packets.
func BusiestFirst(a, b Traffic) int {
	return cmp.Compare(b.PacketsIn+b.PacketsOut, a.PacketsIn+a.PacketsOut)
}

// Short writes a figure with three digits, and an SI prefix such as k.
func Short(n float64) string {
	prefixes := []string{"", "k", "M", "G", "T"}
	for n >= 999.5 && len(prefixes) > 1 {
		n /= 1000
		prefixes = prefixes[1:]
	}
	return fmt.Sprintf("%.3g%s", n, prefixes[0])
}
