// Package pools reconciles AddressPools: it feeds them to the ledger, reserves their addresses for source NAT, and
// writes their status. It knows nothing of who has their other addresses.
package pools

import (
	"context"
	"errors"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/controller/fleet"
	"github.com/weir-lb/weir/k8s/internal/controller/instances"
	"github.com/weir-lb/weir/k8s/internal/controller/queue"
	"github.com/weir-lb/weir/k8s/internal/controller/status"
	"github.com/weir-lb/weir/k8s/internal/ipam"
	"github.com/weir-lb/weir/k8s/internal/pool"
)

// +kubebuilder:rbac:groups=rivora.zyvor.dev,resources=addresspools,verbs=list;watch
// +kubebuilder:rbac:groups=rivora.zyvor.dev,resources=addresspools/status,verbs=update

// A Reconciler holds all AddressPools. Its methods may be called from any goroutine.
type Reconciler struct {
	api       status.Client
	ledger    *ipam.Ledger
	fleet     *fleet.Fleet
	instances *instances.Reconciler
	builtIn   v1alpha1.PoolVRRP

	reconciling sync.Mutex // both the queue and a timer call Reconcile

	mu      sync.Mutex
	objects map[string]*v1alpha1.AddressPool
	parsed  []*pool.Pool
	written inputs // zero if the status is to be written whatever they are
}

// inputs is all that the pools' status follows from, besides the pools themselves.
type inputs struct {
	ledgerVersion int
	links         []netip.Prefix
	firstGroups   []instances.FirstGroup // one for each pool
}

// New returns a Reconciler that puts pools in the VRRP group builtIn, unless they name a KeepalivedInstance.
func New(
	api status.Client, ledger *ipam.Ledger, fleet *fleet.Fleet, instances *instances.Reconciler,
	builtIn v1alpha1.PoolVRRP,
) *Reconciler {
	return &Reconciler{
		api:       api,
		ledger:    ledger,
		fleet:     fleet,
		instances: instances,
		builtIn:   builtIn,
		objects:   make(map[string]*v1alpha1.AddressPool),
	}
}

// Update takes a nil old for a creation, and a nil next for a deletion.
func (r *Reconciler) Update(old, next *v1alpha1.AddressPool, _ queue.Queue) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.written = inputs{}
	if next == nil {
		delete(r.objects, old.Name)
		r.ledger.SetSNAT(old.Name, nil)
	} else {
		r.objects[next.Name] = next
		if old == nil && next.Status.VRRP != nil { // an earlier leader has chosen them
			r.ledger.SetSNAT(next.Name, v1alpha1.Addrs(next.Status.VRRP.SNATAddresses))
		}
	}
	if old == nil || next == nil || old.UID != next.UID || old.Generation != next.Generation {
		r.parsed = pool.ParseAll(slices.Collect(maps.Values(r.objects)))
		r.ledger.SetPools(r.parsed)
	}
}

// Reconcile writes the status of every pool. It does nothing before the ledger has adopted the cluster's addresses,
// or while no input has changed.
func (r *Reconciler) Reconcile(ctx context.Context) error {
	r.reconciling.Lock()
	defer r.reconciling.Unlock()

	r.mu.Lock()
	objects := maps.Clone(r.objects)
	parsed := r.parsed
	last := r.written
	now := inputs{ledgerVersion: r.ledger.Version(), links: r.fleet.Links()}
	for _, p := range parsed {
		now.firstGroups = append(now.firstGroups, r.instances.FirstGroup(p.Instance))
	}
	r.written = now
	r.mu.Unlock()
	if now.ledgerVersion == 0 || reflect.DeepEqual(now, last) {
		return nil
	}

	var errs []error
	for _, p := range parsed {
		errs = append(errs, status.IgnoreStale(r.write(ctx, objects[p.Name], p, parsed, now.links)))
	}
	err := errors.Join(errs...)
	if err != nil {
		r.mu.Lock()
		r.written = inputs{}
		r.mu.Unlock()
	}
	return err
}

func (r *Reconciler) write(
	ctx context.Context, object *v1alpha1.AddressPool, p *pool.Pool, all []*pool.Pool, links []netip.Prefix,
) error {
	next := object.DeepCopy()
	failover := r.placeInGroup(next, p, links)
	conflicts := conflictsCondition(object, r.ledger.Taken(p))
	ready := readyCondition(object, p)
	overlapping := overlappingCondition(object, p, all)
	for _, c := range []metav1.Condition{failover, conflicts, ready, overlapping} {
		meta.SetStatusCondition(&next.Status.Conditions, c)
	}
	assigned, reserved := r.ledger.Count(p)
	next.Status.AssignedIPs = assigned
	next.Status.AvailableIPs = p.Available(assigned + reserved)
	if equality.Semantic.DeepEqual(object.Status, next.Status) {
		return nil
	}
	if err := r.api.Status().Update(ctx, next); err != nil {
		return err
	}

	before := object.Status.Conditions
	r.api.Announce(next, before, ready, p.Err == nil)
	if failover.Reason == reasonNoInstance {
		r.api.Announce(next, before, failover, false)
	}
	for _, c := range []metav1.Condition{conflicts, overlapping} {
		if c.Status == metav1.ConditionTrue {
			r.api.Announce(next, before, c, false)
		}
	}
	return nil
}
