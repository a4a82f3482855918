package k8s

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

const (
	// So many are asked for at once, which keeps the broadcasts to about 1,300 a second.
	probeBatch = 256
	// An address that is in use is asked for again after the first of these, and then ever less often.
	firstRecheck, lastRecheck = time.Second, 16 * time.Second
)

// A prober finds out whether the addresses that the controller has chosen are free, and when those in use become so.
type prober struct {
	wake chan struct{}

	mu       sync.Mutex
	asked    map[netip.Addr]bool
	findings map[netip.Addr]finding
}

type finding struct {
	owner string // empty if the address is free
	pause time.Duration
	due   time.Time
}

// set replaces the addresses that are asked for. Those that are held are this cluster's already, and so are
// never probed. A conflict is forgotten once no pool offers its address.
func (p *prober) set(asked, held map[netip.Addr]bool, offered func(netip.Addr) bool) (changed bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	findings := make(map[netip.Addr]finding)
	for addr, f := range p.findings {
		if !held[addr] && (asked[addr] || f.owner != "" && offered(addr)) {
			findings[addr] = f
		}
	}
	for addr := range asked {
		if held[addr] {
			findings[addr] = finding{}
		}
	}
	changed = !maps.Equal(findings, p.findings)
	p.asked, p.findings = asked, findings
	signal(p.wake)
	return changed
}

// idle reports whether nothing is asked for or known.
func (p *prober) idle() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.asked) == 0 && len(p.findings) == 0
}

func (p *prober) free(addr netip.Addr) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	f, known := p.findings[addr]
	return known && f.owner == ""
}

// next returns what is to be probed now, new addresses first.
func (p *prober) next(now time.Time) (probes []model.AddressProbe) {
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
	return probes[:min(len(probes), probeBatch)]
}

// record takes in who has each address, and reports whether that is news.
func (p *prober) record(owners map[netip.Addr]string, now time.Time) (changed bool) {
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

func (p *prober) status() *v1alpha1.AddressProbes {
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

// probe runs the prober until ctx ends.
func (s *Source) probe(ctx context.Context, a Appliance) {
	failed := false
	for ctx.Err() == nil {
		if probes := s.prober.next(time.Now()); len(probes) > 0 {
			owners, err := a.ProbeAddresses(ctx, probes)
			if err != nil && !failed && ctx.Err() == nil {
				s.Log.Error("cannot find out whether a new address is in use, and will try again", "error", err)
			}
			failed = err != nil
			if s.prober.record(owners, time.Now()) {
				s.Report()
				s.news.add(func(b *batch) { b.probes = true })
			}
			if len(owners) == len(probes) {
				continue
			}
		}
		select {
		case <-ctx.Done():
		case <-s.prober.wake:
		case <-time.After(firstRecheck):
		}
	}
}
