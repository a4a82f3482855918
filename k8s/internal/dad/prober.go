// Package dad does duplicate address detection for the addresses that the controller has chosen: it says which to probe
// by ARP or NDP and when, and keeps the findings. It sends no packet itself, and knows nothing of who wants an address.
package dad

import (
	"context"
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/wakeup"
)

const (
	// BatchSize is how many addresses are probed at once. It keeps the broadcasts to about 1,300 a second.
	BatchSize = 256
	// An address that is in use is probed again after firstRecheck, and then ever less often.
	firstRecheck = time.Second
	lastRecheck  = 16 * time.Second
)

// A Prober finds out whether addresses are free, and when those in use become so.
// Its methods may be called from any goroutine.
type Prober struct {
	wake wakeup.Signal

	mu       sync.Mutex
	asked    map[netip.Addr]bool
	findings map[netip.Addr]finding
}

// New returns a Prober that has not been asked anything.
func New() *Prober { return &Prober{wake: wakeup.New()} }

type finding struct {
	owner string // empty if the address is free
	pause time.Duration
	due   time.Time
}

// Set replaces the addresses that are asked for. Those that are the appliance's own count as free, and are
// never probed. A conflict is forgotten once no pool offers its address.
func (p *Prober) Set(asked, own map[netip.Addr]bool, pooled func(netip.Addr) bool) (changed bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	findings := make(map[netip.Addr]finding)
	for addr, f := range p.findings {
		conflict := f.owner != "" && pooled(addr)
		if !own[addr] && (asked[addr] || conflict) {
			findings[addr] = f
		}
	}
	for addr := range asked {
		if own[addr] {
			findings[addr] = finding{}
		}
	}
	changed = !maps.Equal(findings, p.findings)
	p.asked = asked
	p.findings = findings
	p.wake.Send()
	return changed
}

// Idle reports whether nothing is asked for or known.
func (p *Prober) Idle() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.asked) == 0 && len(p.findings) == 0
}

// Free reports whether a probe has found nobody at addr.
func (p *Prober) Free(addr netip.Addr) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	f, known := p.findings[addr]
	return known && f.owner == ""
}

// next returns what is to be probed now, new addresses first.
func (p *Prober) next(now time.Time) (probes []model.AddressProbe) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for addr := range p.asked {
		if _, known := p.findings[addr]; !known {
			probes = append(probes, model.AddressProbe{Addr: addr})
		}
	}
	for addr, f := range p.findings {
		if f.owner != "" && now.After(f.due) {
			probes = append(probes, model.AddressProbe{Addr: addr, Again: true})
		}
	}
	return probes[:min(len(probes), BatchSize)]
}

// record takes in who has each address, and reports whether that is new.
func (p *Prober) record(owners map[netip.Addr]string, now time.Time) (changed bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for addr, owner := range owners {
		old, known := p.findings[addr]
		switch {
		case known && old.owner == "", !known && !p.asked[addr]: // it has been settled meanwhile
			continue
		case owner != "":
			pause := min(max(2*old.pause, firstRecheck), lastRecheck)
			p.findings[addr] = finding{owner, pause, now.Add(pause)}
		case p.asked[addr]:
			p.findings[addr] = finding{}
		default:
			delete(p.findings, addr)
		}
		changed = changed || !known || owner != old.owner
	}
	return changed
}

// Status returns the findings, for the appliance's report.
func (p *Prober) Status() *v1alpha1.AddressProbes {
	p.mu.Lock()
	defer p.mu.Unlock()
	status := &v1alpha1.AddressProbes{Asked: int32(len(p.asked))}
	for _, addr := range slices.SortedFunc(maps.Keys(p.findings), netip.Addr.Compare) {
		if owner := p.findings[addr].owner; owner != "" {
			status.Conflicts = append(status.Conflicts, v1alpha1.AddressConflict{Address: addr.String(), Owner: owner})
		} else {
			status.Free = append(status.Free, addr.String())
		}
	}
	return status
}

// A ProbeFunc returns who has each address, or an empty string if nobody does. It leaves out what it cannot tell.
type ProbeFunc func(context.Context, []model.AddressProbe) (map[netip.Addr]string, error)

// Run probes until ctx ends, and calls changed after each new finding.
func (p *Prober) Run(ctx context.Context, probe ProbeFunc, changed func(), log *slog.Logger) {
	failed := false
	for ctx.Err() == nil {
		if batch := p.next(time.Now()); len(batch) > 0 {
			owners, err := probe(ctx, batch)
			if err != nil && !failed && ctx.Err() == nil {
				log.Error("cannot find out whether a new address is in use, and will try again", "error", err)
			}
			failed = err != nil
			if isNew := p.record(owners, time.Now()); isNew {
				changed()
			}
			if len(owners) == len(batch) { // more may be waiting
				continue
			}
		}
		select {
		case <-ctx.Done():
		case <-p.wake:
		case <-time.After(firstRecheck):
		}
	}
}
