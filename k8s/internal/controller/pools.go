package controller

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/ipam"
	"github.com/weir-lb/weir/k8s/internal/pool"
)

// pools feeds the AddressPools to the ledger, and writes their status.
type pools struct {
	api
	ledger *ipam.Ledger

	mu       sync.Mutex
	objects  map[string]*v1alpha1.AddressPool
	parsed   []*pool.Pool
	reported int // the ledger's version when all were last written
}

func (p *pools) update(old, next *v1alpha1.AddressPool, _ queue) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.objects == nil {
		p.objects = make(map[string]*v1alpha1.AddressPool)
	}
	if p.reported = 0; next == nil {
		delete(p.objects, old.Name)
	} else {
		p.objects[next.Name] = next
	}
	if old == nil || next == nil || old.UID != next.UID || old.Generation != next.Generation {
		p.parsed = pool.ParseAll(slices.Collect(maps.Values(p.objects)))
		p.ledger.SetPools(p.parsed)
	}
}

func (p *pools) report(ctx context.Context) error {
	p.mu.Lock()
	objects, parsed, reported := maps.Clone(p.objects), p.parsed, p.reported
	p.reported = p.ledger.Version()
	current := p.reported == reported || p.reported == 0
	p.mu.Unlock()
	if current {
		return nil
	}

	var errs []error
	for _, one := range parsed {
		if err := p.write(ctx, objects[one.Name], one, parsed); !harmless(err) {
			errs = append(errs, err)
			p.mu.Lock()
			p.reported = 0
			p.mu.Unlock()
		}
	}
	return errors.Join(errs...)
}

func (p *pools) write(ctx context.Context, object *v1alpha1.AddressPool, one *pool.Pool, all []*pool.Pool) error {
	ready := condition(object, v1alpha1.ConditionReady, true, "Valid", "The pool is valid.")
	if one.Err != nil {
		ready = condition(object, v1alpha1.ConditionReady, false, "Invalid", fmt.Sprintf("The pool gives no address until this is mended: %v", one.Err))
	}
	var others []string
	for _, other := range all {
		if other != one && other.Overlaps(one) {
			others = append(others, other.Name)
		}
	}
	overlap := condition(object, v1alpha1.ConditionOverlapping, false, "Distinct", "No other pool has its addresses.")
	if len(others) > 0 {
		overlap = condition(object, v1alpha1.ConditionOverlapping, true, "Overlapping", fmt.Sprintf(
			"It has addresses in common with %.500s. None is given twice, but either pool's rules can let one go. Remove or exclude them in one pool.", strings.Join(others, ", ")))
	}

	next := object.DeepCopy()
	assigned, reserved := p.ledger.Count(one)
	next.Status.AssignedIPs, next.Status.AvailableIPs = assigned, one.Available(assigned+reserved)
	meta.SetStatusCondition(&next.Status.Conditions, ready)
	meta.SetStatusCondition(&next.Status.Conditions, overlap)
	if equality.Semantic.DeepEqual(object.Status, next.Status) {
		return nil
	}
	if err := p.Status().Update(ctx, next); err != nil {
		return err
	}
	p.announce(next, object.Status.Conditions, ready, one.Err == nil)
	if len(others) > 0 {
		p.announce(next, object.Status.Conditions, overlap, false)
	}
	return nil
}
