package controller

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gw "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/gateway"
	"github.com/weir-lb/weir/k8s/internal/ipam"
	"github.com/weir-lb/weir/k8s/internal/policy"
	"github.com/weir-lb/weir/k8s/internal/spec"
)

// +kubebuilder:rbac:groups=gateway.networking.k8s.io,resources=gatewayclasses;gateways;tcproutes;udproutes;referencegrants,verbs=get;list;watch
// +kubebuilder:rbac:groups=gateway.networking.k8s.io,resources=gatewayclasses/status;gateways/status;tcproutes/status;udproutes/status,verbs=update

// The API server is asked this often whether the CRDs have arrived.
const crdInterval = 3 * time.Second

// gateways gives the Gateways of Weir's classes their addresses, and writes the status of those classes, Gateways and routes.
type gateways struct {
	api
	ledger *ipam.Ledger
	fleet  *fleet
	cache  cache.Cache
	method policy.Method
	inUse  atomic.Bool // so that Services and Namespaces matter
}

// watch follows each kind from when it exists.
func (x *gateways) watch(ctx context.Context, q queue) error {
	always := func() { q.AddAfter(requestForAll(gateway.Kind), turn) }
	for _, kind := range []client.Object{new(gw.GatewayClass), new(gw.Gateway), new(gw.TCPRoute), new(gw.UDPRoute), new(gw.ReferenceGrant)} {
		go func() {
			_ = wait.PollUntilContextCancel(ctx, crdInterval, true, func(ctx context.Context) (bool, error) { // it fails only when stopping
				_, err := onChange(ctx, x.cache, kind, always)
				return err == nil, nil
			})
		}()
	}
	for _, kind := range []client.Object{new(corev1.Service), new(corev1.Namespace)} {
		if _, err := onChange(ctx, x.cache, kind, func() {
			if x.inUse.Load() {
				q.AddAfter(requestForAll(gateway.Kind), churnPause)
			}
		}); err != nil {
			return err
		}
	}
	return nil
}

func gatewayGuest(g *gw.Gateway) ipam.Claimant {
	guest := ipam.Claimant{
		Kind: gateway.Kind, Object: g, Pool: g.Annotations[v1alpha1.AnnotationPool], Reservations: g.Annotations[v1alpha1.AnnotationElasticIP],
		Families: []string{"IPv4", "IPv6"}, Optional: len(g.Spec.Addresses) < 2, Single: len(g.Spec.Addresses) < 2,
		Conditions: g.Status.Conditions, Held: meta.FindStatusCondition(g.Status.Conditions, v1alpha1.ConditionForwarding) != nil,
	}
	for _, a := range g.Spec.Addresses {
		guest.Pins = append(guest.Pins, a.Value)
	}
	for _, a := range g.Status.Addresses {
		guest.Shown = append(guest.Shown, a.Value)
	}
	return guest
}

func (x *gateways) guests(ctx context.Context) (guests []ipam.Claimant, err error) {
	var list gw.GatewayList
	if err := x.live.List(ctx, &list); err != nil && !meta.IsNoMatchError(err) {
		return nil, err
	}
	for i := range list.Items {
		guests = append(guests, gatewayGuest(&list.Items[i]))
	}
	return guests, nil
}

// A survey is one pass's view of the cluster.
type survey struct {
	ctx      context.Context
	cache    cache.Cache
	classes  gw.GatewayClassList
	gateways gw.GatewayList
	tcp      gw.TCPRouteList
	udp      gw.UDPRouteList
	grants   gw.ReferenceGrantList
	labelled corev1.ServiceList
}

func (x *gateways) survey(ctx context.Context) (*survey, error) {
	s := &survey{ctx: ctx, cache: x.cache}
	limited, cancel := context.WithTimeout(ctx, maxBackoff) // a watch may be forbidden
	defer cancel()
	for _, list := range []client.ObjectList{&s.classes, &s.gateways, &s.tcp, &s.udp, &s.grants} {
		if err := x.List(limited, list, client.UnsafeDisableDeepCopy); err != nil && !meta.IsNoMatchError(err) {
			return nil, err
		}
	}
	return s, x.List(limited, &s.labelled, client.HasLabels{v1alpha1.LabelGatewayName}, client.UnsafeDisableDeepCopy)
}

func (s *survey) namespace(name string) *metav1.ObjectMeta {
	n := corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}
	_ = s.cache.Get(s.ctx, types.NamespacedName{Name: name}, &n) // its arrival brings another pass
	return &n.ObjectMeta
}

func (s *survey) Namespace(name string) labels.Set { return s.namespace(name).Labels }

func (s *survey) Service(name types.NamespacedName) *corev1.Service {
	if service := new(corev1.Service); s.cache.Get(s.ctx, name, service) == nil {
		return service
	}
	return nil
}

func (s *survey) Grants(namespace string) (grants []*gw.ReferenceGrant) {
	for i := range s.grants.Items {
		if g := &s.grants.Items[i]; g.Namespace == namespace {
			grants = append(grants, g)
		}
	}
	return grants
}

func (s *survey) routes() (routes []*gateway.Route) {
	for i := range s.tcp.Items {
		routes = append(routes, gateway.TCP(&s.tcp.Items[i]))
	}
	for i := range s.udp.Items {
		routes = append(routes, gateway.UDP(&s.udp.Items[i]))
	}
	for i := range s.labelled.Items {
		routes = append(routes, gateway.Labelled(&s.labelled.Items[i]))
	}
	return routes
}

func (x *gateways) reconcile(ctx context.Context) error {
	s, err := x.survey(ctx)
	if err != nil {
		return err
	}
	var errs []error
	ours := make(map[gw.ObjectName]*gw.GatewayClass)
	for i := range s.classes.Items {
		if class := &s.classes.Items[i]; class.Spec.ControllerName == v1alpha1.GatewayController {
			ours[gw.ObjectName(class.Name)], errs = class, append(errs, x.writeClass(ctx, class))
		}
	}
	x.inUse.Store(len(ours) > 0)

	routes, byParent := s.routes(), make(map[string][]*gateway.Route)
	for _, r := range routes {
		for _, origin := range slices.Compact(slices.Sorted(slices.Values(r.Origins()))) {
			byParent[origin] = append(byParent[origin], r)
		}
	}
	var present []types.NamespacedName
	listeners := make(map[types.NamespacedName][]*gateway.Listener)
	slices.SortFunc(s.gateways.Items, func(a, b gw.Gateway) int { return spec.Older(&a, &b) })
	for i := range s.gateways.Items {
		g := &s.gateways.Items[i]
		name, class := client.ObjectKeyFromObject(g), ours[g.Spec.GatewayClassName]
		if present = append(present, gatewayGuest(g).Name()); class != nil {
			listeners[name] = gateway.Listeners(s, g, byParent[gateway.Origin(name)])
		}
		errs = append(errs, x.writeGateway(ctx, g, class, s.namespace(g.Namespace), listeners[name]))
	}
	for _, r := range routes {
		errs = append(errs, x.writeRoute(ctx, s, r, listeners))
	}
	return errors.Join(append(errs, x.forgetGone(ctx, x.ledger, gateway.Kind, new(gw.Gateway), present))...)
}
