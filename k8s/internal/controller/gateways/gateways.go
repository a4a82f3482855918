// Package gateways reconciles Gateway API: it asks the ledger for the addresses of the Gateways of Weir's classes, and
// writes the status of those classes, Gateways and routes. Package gateway decides which route attaches where.
package gateways

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/source"
	gw "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/controller/claims"
	"github.com/weir-lb/weir/k8s/internal/controller/fleet"
	"github.com/weir-lb/weir/k8s/internal/controller/queue"
	"github.com/weir-lb/weir/k8s/internal/controller/served"
	"github.com/weir-lb/weir/k8s/internal/controller/status"
	"github.com/weir-lb/weir/k8s/internal/gateway"
	"github.com/weir-lb/weir/k8s/internal/ipam"
	"github.com/weir-lb/weir/k8s/internal/policy"
	"github.com/weir-lb/weir/k8s/internal/spec"
)

// +kubebuilder:rbac:groups=gateway.networking.k8s.io,resources=gatewayclasses;gateways;tcproutes;udproutes;referencegrants,verbs=get;list;watch
// +kubebuilder:rbac:groups=gateway.networking.k8s.io,resources=gatewayclasses/status;gateways/status;tcproutes/status;udproutes/status,verbs=update

// The API server is asked this often whether Gateway API's CRDs have arrived.
const crdInterval = 3 * time.Second

// A Reconciler handles all classes, Gateways and routes in one pass.
type Reconciler struct {
	api           status.Client
	ledger        *ipam.Ledger
	served        *served.Tracker
	fleet         *fleet.Fleet
	defaultMethod policy.Method
	hasClass      atomic.Bool // until then, changes of Services and Namespaces need no pass
}

// New returns a Reconciler whose Gateways forward by defaultMethod, or by fullnat if that is DSR.
func New(
	api status.Client, ledger *ipam.Ledger, served *served.Tracker, fleet *fleet.Fleet, defaultMethod policy.Method,
) *Reconciler {
	return &Reconciler{api: api, ledger: ledger, served: served, fleet: fleet, defaultMethod: defaultMethod}
}

// Source queues a pass after each change that may matter. It follows each kind from when its CRD exists.
func (r *Reconciler) Source(informers cache.Informers) source.Func {
	return func(ctx context.Context, q queue.Queue) error {
		changed := func() { q.AddAfter(queue.AllGateways, queue.YieldDelay) }
		kinds := []client.Object{
			new(gw.GatewayClass), new(gw.Gateway), new(gw.TCPRoute), new(gw.UDPRoute), new(gw.ReferenceGrant),
		}
		for _, kind := range kinds {
			go watchOnceInstalled(ctx, informers, kind, changed)
		}
		churned := func() {
			if r.hasClass.Load() {
				q.AddAfter(queue.AllGateways, queue.ChurnDelay)
			}
		}
		for _, kind := range []client.Object{new(corev1.Service), new(corev1.Namespace)} {
			if _, err := queue.OnChange(ctx, informers, kind, churned); err != nil {
				return err
			}
		}
		return nil
	}
}

func watchOnceInstalled(ctx context.Context, informers cache.Informers, kind client.Object, changed func()) {
	// Polling fails only when the controller is stopping.
	_ = wait.PollUntilContextCancel(ctx, crdInterval, true, func(ctx context.Context) (bool, error) {
		_, err := queue.OnChange(ctx, informers, kind, changed)
		return err == nil, nil
	})
}

// Claimants asks the API server for all Gateways, for the ledger to adopt.
func (r *Reconciler) Claimants(ctx context.Context) (claimants []ipam.Claimant, err error) {
	var list gw.GatewayList
	if err := r.api.Live.List(ctx, &list); err != nil && !meta.IsNoMatchError(err) {
		return nil, err
	}
	for i := range list.Items {
		claimants = append(claimants, claimantOf(&list.Items[i]))
	}
	return claimants, nil
}

// Reconcile writes the status of Weir's classes, then of the Gateways from the oldest on, and then of the routes.
func (r *Reconciler) Reconcile(ctx context.Context) error {
	s, err := takeSnapshot(ctx, r.api)
	if err != nil {
		return err
	}
	var errs []error
	ours := make(map[gw.ObjectName]*gw.GatewayClass)
	for i := range s.classes.Items {
		if class := &s.classes.Items[i]; class.Spec.ControllerName == v1alpha1.GatewayController {
			ours[gw.ObjectName(class.Name)] = class
			errs = append(errs, r.writeClass(ctx, class))
		}
	}
	r.hasClass.Store(len(ours) > 0)

	routes := s.routes()
	routesOf := byGateway(routes)
	listeners := make(map[types.NamespacedName][]*gateway.Listener)
	var cached []types.NamespacedName
	slices.SortFunc(s.gateways.Items, func(a, b gw.Gateway) int { return spec.Older(&a, &b) })
	for i := range s.gateways.Items {
		g := &s.gateways.Items[i]
		name := client.ObjectKeyFromObject(g)
		class := ours[g.Spec.GatewayClassName]
		if class != nil {
			listeners[name] = gateway.Listeners(s, g, routesOf[gateway.Origin(name)])
		}
		cached = append(cached, claimantOf(g).Name())
		errs = append(errs, r.writeGateway(ctx, g, class, s.namespace(g.Namespace), listeners[name]))
	}
	for _, route := range routes {
		errs = append(errs, r.writeRoute(ctx, s, route, listeners))
	}
	errs = append(errs, claims.ReleaseDeleted(ctx, r.api.Live, r.ledger, gateway.Kind, new(gw.Gateway), cached))
	return errors.Join(errs...)
}

// byGateway lists each route once under the origin of every Gateway that it names.
func byGateway(routes []*gateway.Route) map[string][]*gateway.Route {
	index := make(map[string][]*gateway.Route)
	for _, route := range routes {
		origins := route.Origins()
		slices.Sort(origins)
		for _, origin := range slices.Compact(origins) {
			index[origin] = append(index[origin], route)
		}
	}
	return index
}
