package console

import (
	"context"
	"sync"
	"time"

	"github.com/weir-lb/weir/appliance/internal/admin"
	"github.com/weir-lb/weir/appliance/internal/rates"
)

const (
	sampleInterval = 2 * time.Second
	retention      = 10 * time.Minute
	// With more VIPs and backends than this, reading them all so often would keep the control loop from its work.
	maxRecorded = 2000
)

// recordsVIPs reports whether the appliance is small enough for each VIP to have a history.
func recordsVIPs(s admin.Status) bool { return s.VIPs+s.Backends <= maxRecorded }

// A measure is what one line of a graph shows.
type measure int

const (
	packetsIn measure = iota
	packetsOut
	bitsIn
	bitsOut
	newFlows
	drops
	measures
)

type point struct {
	time   time.Time
	values [measures]float32
}

// wholeAppliance stands in a history where a VIP's name would.
const wholeAppliance = ""

// A history has the recent points of each VIP, by name.
type history struct {
	mu     sync.Mutex
	points map[string][]point
}

// of returns points that stay as they are: a history only appends.
func (h *history) of(name string) []point {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.points[name]
}

// record samples the appliance until ctx ends.
func (h *history) record(ctx context.Context, a admin.Appliance) {
	ticker := time.NewTicker(sampleInterval)
	defer ticker.Stop()
	var last rates.Reading
	for ctx.Err() == nil {
		if next, err := read(ctx, a); err == nil {
			alike := (last.VIPs == nil) == (next.VIPs == nil)
			if alike && !last.Time.IsZero() {
				h.add(rates.Between(last, next))
			}
			last = next
		}
		select {
		case <-ctx.Done():
		case <-ticker.C:
		}
	}
}

func read(ctx context.Context, a admin.Appliance) (rates.Reading, error) {
	status, err := a.Status(ctx)
	r := rates.Reading{Time: time.Now(), Status: status}
	if err == nil && recordsVIPs(status) {
		r.VIPs, err = a.VIPs(ctx)
	}
	return r, err
}

// add appends a point for the appliance and for each VIP, and forgets the VIPs that are gone.
func (h *history) add(r rates.Rates) {
	next := make(map[string][]point)
	total := point{time: r.Time}
	for _, v := range r.VIPs {
		p := point{r.Time, [measures]float32{
			packetsIn:  float32(v.PacketsIn),
			packetsOut: float32(v.PacketsOut),
			bitsIn:     float32(v.BitsIn),
			bitsOut:    float32(v.BitsOut),
			newFlows:   float32(v.NewFlows),
			drops:      sum(v.Drops),
		}}
		next[v.Name] = extend(h.of(v.Name), p)
		for _, m := range []measure{bitsIn, bitsOut, newFlows} {
			total.values[m] += p.values[m]
		}
	}
	total.values[packetsIn] = float32(r.Express)
	total.values[packetsOut] = float32(r.Express)
	for _, w := range r.Workers {
		total.values[packetsIn] += float32(w.Received)
		total.values[packetsOut] += float32(w.Sent)
		total.values[drops] += sum(w.Drops)
	}
	next[wholeAppliance] = extend(h.of(wholeAppliance), total)

	h.mu.Lock()
	defer h.mu.Unlock()
	h.points = next
}

// extend appends p, and drops the points that are too old by then.
func extend(points []point, p point) []point {
	for len(points) > 0 && p.time.Sub(points[0].time) > retention {
		points = points[1:]
	}
	return append(points, p)
}

func sum(byReason map[string]float64) (total float32) {
	for _, n := range byReason {
		total += float32(n)
	}
	return total
}
