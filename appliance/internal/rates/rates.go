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

// A Reading may leave out the VIPs.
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
	Name       string  `json:"name"`
	PacketsIn  float64 `json:"packetsIn"`
	PacketsOut float64 `json:"packetsOut"`
	BitsIn     float64 `json:"bitsIn"`
	BitsOut    float64 `json:"bitsOut"`
	NewFlows   float64 `json:"newFlows"`
	Flows      uint64  `json:"flows"` // that are open, which is no rate
}

// A VIP has its Backends in the order of its status.
type VIP struct {
	Traffic
	Drops    map[string]float64 `json:"drops"`
	Backends []Traffic          `json:"backends"`
}

type seconds float64

// rate is zero for a counter that has begun again.
func (s seconds) rate(before, after uint64) float64 {
	return float64(max(after, before)-before) / float64(s)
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

func (s seconds) traffic(name string, a, b fastpath.Traffic) Traffic {
	return Traffic{
		name, s.rate(a.PacketsIn, b.PacketsIn), s.rate(a.PacketsOut, b.PacketsOut), 8 * s.rate(a.BytesIn, b.BytesIn), 8 * s.rate(a.BytesOut, b.BytesOut),
		s.rate(a.FlowsOpened, b.FlowsOpened), b.Flows,
	}
}

// Between takes the earlier Reading first. What that lacks counts from zero.
func Between(a, b Reading) Rates {
	s := seconds(b.Time.Sub(a.Time).Seconds())
	r := Rates{Time: b.Time, VIPs: []VIP{}}
	if a.Status.Express != nil && b.Status.Express != nil {
		r.Express = s.rate(a.Status.Express.Packets, b.Status.Express.Packets)
	}
	for i, w := range b.Status.Workers {
		var was fastpath.WorkerStats
		if i < len(a.Status.Workers) {
			was = a.Status.Workers[i]
		}
		received := s.rate(was.Received, w.Received)
		r.Workers = append(r.Workers, Worker{w.CPU, received, s.rate(was.Sent, w.Sent), received / cmp.Or(s.rate(was.Batches, w.Batches), 1), s.drops(was.Drops, w.Drops)})
	}
	earlier := make(map[model.Key]ctrl.VIPStatus, len(a.VIPs))
	for _, v := range a.VIPs {
		earlier[v.Key()] = v
	}
	for _, v := range b.VIPs {
		r.VIPs = append(r.VIPs, s.vip(earlier[v.Key()], v))
	}
	slices.SortStableFunc(r.VIPs, func(a, b VIP) int { return Busiest(a.Traffic, b.Traffic) })
	return r
}

func (s seconds) vip(was, is ctrl.VIPStatus) VIP {
	v := VIP{s.traffic(is.Key().String(), was.Traffic, is.Traffic), s.drops(was.Drops, is.Drops), []Traffic{}}
	earlier := make(map[string]fastpath.Traffic, len(was.Backends))
	for _, b := range was.Backends {
		earlier[b.Name()] = b.Traffic
	}
	for _, b := range is.Backends {
		v.Backends = append(v.Backends, s.traffic(b.Name(), earlier[b.Name()], b.Traffic))
	}
	return v
}

// Busiest orders by packets.
func Busiest(a, b Traffic) int {
	return cmp.Compare(b.PacketsIn+b.PacketsOut, a.PacketsIn+a.PacketsOut)
}

// Short writes a figure with three digits, and a prefix such as k.
func Short(n float64) string {
	prefixes := []string{"", "k", "M", "G", "T"}
	for ; n >= 999.5 && len(prefixes) > 1; n /= 1000 {
		prefixes = prefixes[1:]
	}
	return fmt.Sprintf("%.3g%s", n, prefixes[0])
}
