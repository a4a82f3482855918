// Package elasticips reconciles ElasticIPs: it asks the ledger for their addresses, and writes in their status the
// rules and pods that appliances are to serve. It does not choose an address itself.
package elasticips

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/controller/claims"
	"github.com/weir-lb/weir/k8s/internal/controller/fleet"
	"github.com/weir-lb/weir/k8s/internal/controller/queue"
	"github.com/weir-lb/weir/k8s/internal/controller/served"
	"github.com/weir-lb/weir/k8s/internal/controller/status"
	"github.com/weir-lb/weir/k8s/internal/elastic"
	"github.com/weir-lb/weir/k8s/internal/ipam"
	"github.com/weir-lb/weir/k8s/internal/spec"
)

// +kubebuilder:rbac:groups=rivora.zyvor.dev,resources=elasticips,verbs=get;list;watch
// +kubebuilder:rbac:groups=rivora.zyvor.dev,resources=elasticips/status,verbs=update

// A Reconciler handles all ElasticIPs in one pass, since an older one can take an inside address from a newer one.
type Reconciler struct {
	api    status.Client
	ledger *ipam.Ledger
	served *served.Tracker
	fleet  *fleet.Fleet
	pods   pods

	mu      sync.Mutex
	objects map[string]*v1alpha1.ElasticIP
}

// New returns a Reconciler that asks informers for pods once an ElasticIP needs them.
func New(
	api status.Client, ledger *ipam.Ledger, served *served.Tracker, fleet *fleet.Fleet, informers cache.Informers,
) *Reconciler {
	return &Reconciler{
		api:     api,
		ledger:  ledger,
		served:  served,
		fleet:   fleet,
		pods:    pods{cache: api, informers: informers},
		objects: make(map[string]*v1alpha1.ElasticIP),
	}
}

// Start gives the Reconciler the queue for changes of pods. It must come before the first Reconcile.
func (r *Reconciler) Start(_ context.Context, q queue.Queue) error {
	r.pods.queue = q
	return nil
}

// Update takes a nil old for a creation, and a nil next for a deletion.
func (r *Reconciler) Update(old, next *v1alpha1.ElasticIP, q queue.Queue) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if next == nil {
		delete(r.objects, old.Name)
	} else {
		r.objects[next.Name] = next
	}
	q.AddAfter(queue.AllElasticIPs, queue.YieldDelay)
}

// Claimants asks the API server for all ElasticIPs, for the ledger to adopt.
func (r *Reconciler) Claimants(ctx context.Context) (claimants []ipam.Claimant, err error) {
	var list v1alpha1.ElasticIPList
	if err := r.api.Live.List(ctx, &list); err != nil && !meta.IsNoMatchError(err) {
		return nil, err
	}
	for i := range list.Items {
		claimants = append(claimants, claimantOf(&list.Items[i]))
	}
	return claimants, nil
}

func claimantOf(e *v1alpha1.ElasticIP) ipam.Claimant {
	c := ipam.Claimant{
		Kind:       elastic.Kind,
		Object:     e,
		Pool:       e.Spec.Pool,
		Pins:       []string{string(e.Spec.Address)},
		Families:   elastic.Families(e),
		Optional:   true,
		Single:     true,
		Held:       true,
		Shown:      []string{e.Status.Address},
		Conditions: e.Status.Conditions,
	}
	if elastic.Reserves(&e.Spec.ElasticRules) && elastic.Reserves(e.Status.Applied) {
		for _, name := range e.Spec.Namespaces {
			c.Borrowers = append(c.Borrowers, spec.Word(name))
		}
	}
	return c
}

// Reconcile writes the status of every ElasticIP, from the oldest on.
func (r *Reconciler) Reconcile(ctx context.Context) error {
	r.mu.Lock()
	all := slices.SortedFunc(maps.Values(r.objects), spec.Older)
	r.mu.Unlock()

	resolver, err := r.pods.resolverFor(ctx, all)
	if err != nil {
		return err
	}
	var (
		cached []types.NamespacedName
		errs   []error
	)
	for _, e := range all {
		cached = append(cached, claimantOf(e).Name())
		errs = append(errs, r.write(ctx, e, resolver))
	}
	errs = append(errs, claims.ReleaseDeleted(ctx, r.api.Live, r.ledger, elastic.Kind, new(v1alpha1.ElasticIP), cached))
	return errors.Join(errs...)
}

func (r *Reconciler) write(ctx context.Context, e *v1alpha1.ElasticIP, resolver *elastic.Resolver) error {
	claimant := claimantOf(e)
	plan := r.ledger.PlanClaimant(claimant, new(metav1.ObjectMeta))
	if plan.Wait {
		return queue.ErrYield
	}
	claims.AnnounceSkipped(r.api, e, plan)

	next := e.DeepCopy()
	addrs, refusal := plan.Grant(&next.Status.Conditions, e.Generation)
	ready := r.fillStatus(next, cmp.Or(addrs...), refusal, resolver)
	meta.SetStatusCondition(&next.Status.Conditions, ready)
	r.served.Render(next, claimant.Name(), &next.Status.Conditions, len(addrs) > 0)
	if !plan.Releases && equality.Semantic.DeepEqual(e.Status, next.Status) {
		return nil
	}
	if err := r.api.Status().Update(ctx, next); err != nil {
		return err
	}
	r.ledger.Written(claimant.Name())
	r.api.Announce(next, e.Status.Conditions, ready, ready.Status == metav1.ConditionTrue)
	served.Announce(r.api, next, e.Status.Conditions, next.Status.Conditions)
	return nil
}
