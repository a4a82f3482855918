package controller

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/elastic"
	"github.com/weir-lb/weir/k8s/internal/gateway"
	"github.com/weir-lb/weir/k8s/internal/ipam"
)

const (
	// Planning takes microseconds, so this is the number of writes in flight.
	workers = 16
	// The longest pause before a failed write is tried again.
	maxBackoff = 10 * time.Second
	// How long the cache gets to catch up, if no event says that it has.
	catchUp = time.Second
	// How long an older Service gets to be planned first.
	turn = 20 * time.Millisecond
)

var errWait = errors.New("an older Service goes first")

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// services reconciles one Service at a time, together with its policies.
type services struct {
	api
	Options
	ledger   *ipam.Ledger
	pools    *pools
	policies *policies
	elastics *elastics
	gateways *gateways
	fleet    *fleet
}

func (r *services) guestKinds() map[string]guestKind {
	return map[string]guestKind{elastic.Kind: r.elastics, gateway.Kind: r.gateways}
}

func (r *services) register(m manager.Manager) error {
	b := builder.ControllerManagedBy(m).For(&corev1.Service{}).
		WithOptions(controller.Options{
			MaxConcurrentReconciles: workers,
			RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](50*time.Millisecond, maxBackoff),
		}).
		Watches(&corev1.Namespace{}, handler.EnqueueRequestsFromMapFunc(r.inNamespace)).
		WatchesRawSource(source.Func(r.adopt)).WatchesRawSource(source.Func(r.gateways.watch)).
		WatchesRawSource(source.Func(r.watchServed))

	pools, err := follow(m, r.log, &v1alpha1.AddressPool{}, r.pools.update)
	if err != nil {
		return err
	}
	appliances, err := follow(m, r.log, &v1alpha1.Appliance{}, r.updateAppliance)
	if err != nil {
		return err
	}
	nodes, err := follow(m, r.log, &corev1.Node{}, r.updateNode)
	if err != nil {
		return err
	}
	b.WatchesRawSource(nodes)
	if err := m.Add(r.every(time.Second, "time the probes", r.tick)); err != nil {
		return err
	}
	peers, err := follow(m, r.log, &v1alpha1.BGPPeer{}, r.updatePeer)
	if err != nil {
		return err
	}
	instances, err := follow(m, r.log, &v1alpha1.KeepalivedInstance{}, r.pools.instances.update)
	if err != nil {
		return err
	}
	elastics, err := follow(m, r.log, &v1alpha1.ElasticIP{}, r.elastics.update)
	if err != nil {
		return err
	}
	r.fleet.changed = r.policies.reconsider
	b.WatchesRawSource(pools).WatchesRawSource(appliances).WatchesRawSource(peers).WatchesRawSource(instances).WatchesRawSource(elastics)
	if r.Policies {
		policies, err := follow(m, r.log, &v1alpha1.ServicePolicy{}, r.policies.update)
		if err != nil {
			return err
		}
		b.WatchesRawSource(policies)
	}
	return b.Complete(r)
}

// adopt runs on becoming the leader, before any Service is reconciled. The cache might lack the last leader's last writes.
func (r *services) adopt(ctx context.Context, q queue) error {
	var all corev1.ServiceList
	if err := r.live.List(ctx, &all); err != nil {
		return fmt.Errorf("adopt the addresses that Services hold: %w", err)
	}
	var guests []ipam.Claimant
	for name, kind := range r.guestKinds() {
		list, err := kind.guests(ctx)
		if guests = append(guests, list...); err != nil {
			return fmt.Errorf("adopt the addresses that %ss hold: %w", name, err)
		}
	}
	r.elastics.pods.queue = q
	r.ledger.Adopt(all.Items, func(name types.NamespacedName) { q.Add(requestFor(name)) }, guests...)
	return nil
}

func (r *services) inNamespace(ctx context.Context, namespace client.Object) (requests []reconcile.Request) {
	var list corev1.ServiceList
	_ = r.List(ctx, &list, client.InNamespace(namespace.GetName()), client.UnsafeDisableDeepCopy) // fails only when stopping
	for i := range list.Items {
		requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(&list.Items[i])})
	}
	return requests
}

func (r *services) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	if kind := r.guestKinds()[request.Name]; kind != nil {
		return later(kind.reconcile(ctx))
	}
	if request == requestForAll(poolKind) {
		return later(r.pools.report(ctx))
	}
	service := new(corev1.Service)
	err := r.Get(ctx, request.NamespacedName, service)
	uncached := apierrors.IsNotFound(err) // and so no event may ever tell of its end
	if uncached && r.ledger.Knows(request.NamespacedName) {
		err = r.live.Get(ctx, request.NamespacedName, service)
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return reconcile.Result{}, err
	}

	exists := err == nil
	wanted, policyErr := r.policies.judge(ctx, request.NamespacedName, r.reach(service))
	if exists {
		err = r.assign(ctx, service, wanted.Or(r.Method))
	} else {
		r.ledger.Forget(request.NamespacedName)
		err = nil
	}
	switch {
	case errors.Is(err, errWait):
		return reconcile.Result{RequeueAfter: turn}, policyErr
	case apierrors.IsConflict(err) || apierrors.IsNotFound(err) || exists && uncached:
		return reconcile.Result{RequeueAfter: catchUp}, nil
	}
	return reconcile.Result{}, errors.Join(err, policyErr)
}

// reach says how far a policy applies to a Service, or nothing if it does not.
func (r *services) reach(s *corev1.Service) string {
	if g, labelled := gateway.NamedBy(s); labelled && !ipam.Holds(s) {
		return fmt.Sprintf("Service %s only where Gateway %s is Weir's and takes it, and without mode, backends, portRanges and bgp", s.Name, g)
	} else if r.Class.Owns(s) {
		return "Service " + s.Name
	}
	return ""
}

func (r *services) assign(ctx context.Context, service *corev1.Service, wanted v1alpha1.Forwarding) error {
	namespace := new(corev1.Namespace)
	if r.Class.Owns(service) && service.DeletionTimestamp == nil {
		if err := r.Get(ctx, types.NamespacedName{Name: service.Namespace}, namespace); err != nil {
			return err
		}
	}
	plan := r.ledger.Plan(service, &namespace.ObjectMeta)
	if plan.Wait {
		return errWait
	} else if plan.Ignore {
		return nil
	}
	r.tellSkipped(service, plan)
	next := service.DeepCopy()
	plan.Render(next, wanted)
	if r.fleet.render(next, client.ObjectKeyFromObject(next), &next.Status.Conditions, ipam.Holds(next)); !plan.Releases && equality.Semantic.DeepEqual(service, next) {
		return nil
	}
	if err := r.Status().Patch(ctx, next, client.MergeFromWithOptions(service, client.MergeFromWithOptimisticLock{})); err != nil {
		return err
	}
	r.ledger.Written(client.ObjectKeyFromObject(service))
	if c := meta.FindStatusCondition(next.Status.Conditions, v1alpha1.ConditionServiceReady); c != nil {
		r.announce(next, service.Status.Conditions, *c, c.Reason == ipam.ReasonAssigned || c.Reason == ipam.ReasonForeignAddress)
	} else if ipam.Holds(service) && service.DeletionTimestamp == nil {
		r.event(next, true, "Released", "The Service is no longer a LoadBalancer of Weir's class, so its address has gone back to the pool.")
	}
	r.announceServed(next, service.Status.Conditions, next.Status.Conditions)
	return nil
}
