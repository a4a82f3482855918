package console

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/weir-lb/weir/appliance/internal/admin"
	"github.com/weir-lb/weir/appliance/internal/rates"
)

const (
	interval = 2 * time.Second
	span     = 10 * time.Minute
	// With more VIPs and backends than this, reading them all so often would keep the control loop from its work.
	graphedEntries = 2000
)

// A point has a value for each line of the graphs.
type point struct {
	time   time.Time
	values [measures]float32
}

const (
	packetsIn = iota
	packetsOut
	bitsIn
	bitsOut
	newFlows
	drops
	measures
)

// A history has the points of each VIP by its name, and those of the whole appliance by none.
type history struct {
	mu     sync.Mutex
	points map[string][]point
}

func (h *history) of(name string) []point {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.points[name] // of which no element is ever changed
}

func (h *history) follow(ctx context.Context, a admin.Appliance) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for last := (rates.Reading{}); ctx.Err() == nil; {
		status, err := a.Status(ctx)
		next := rates.Reading{Time: time.Now(), Status: status}
		if err == nil && status.VIPs+status.Backends <= graphedEntries {
			next.VIPs, err = a.VIPs(ctx)
		}
		if err == nil && !last.Time.IsZero() && (last.VIPs == nil) == (next.VIPs == nil) {
			h.add(rates.Between(last, next))
		}
		if err == nil {
			last = next
		}
		select {
		case <-ctx.Done():
		case <-ticker.C:
		}
	}
}

func (h *history) add(r rates.Rates) {
	whole, next := point{time: r.Time}, make(map[string][]point)
	keep := func(name string, p point) {
		points := h.of(name)
		next[name] = append(points[max(slices.IndexFunc(points, func(old point) bool { return r.Time.Sub(old.time) <= span }), 0):], p)
	}
	for _, v := range r.VIPs {
		p := point{r.Time, [measures]float32{float32(v.PacketsIn), float32(v.PacketsOut), float32(v.BitsIn), float32(v.BitsOut), float32(v.NewFlows), sum(v.Drops)}}
		for _, m := range []int{bitsIn, bitsOut, newFlows} {
			whole.values[m] += p.values[m]
		}
		keep(v.Name, p)
	}
	whole.values[packetsIn], whole.values[packetsOut] = float32(r.Express), float32(r.Express)
	for _, w := range r.Workers {
		whole.values[packetsIn] += float32(w.Received)
		whole.values[packetsOut] += float32(w.Sent)
		whole.values[drops] += sum(w.Drops)
	}
	keep("", whole)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.points = next
}

func sum(byReason map[string]float64) (total float32) {
	for _, n := range byReason {
		total += float32(n)
	}
	return total
}
