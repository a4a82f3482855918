package gateways

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gw "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/controller/queue"
	"github.com/weir-lb/weir/k8s/internal/gateway"
)

// A snapshot is one pass's view of the cluster. It is a gateway.Cluster.
type snapshot struct {
	ctx      context.Context // of the pass
	cache    client.Reader
	classes  gw.GatewayClassList
	gateways gw.GatewayList
	tcp      gw.TCPRouteList
	udp      gw.UDPRouteList
	grants   gw.ReferenceGrantList
	labelled corev1.ServiceList
}

func takeSnapshot(ctx context.Context, cache client.Reader) (*snapshot, error) {
	s := &snapshot{ctx: ctx, cache: cache}
	limited, cancel := context.WithTimeout(ctx, queue.MaxBackoff) // the cache waits for ever for a forbidden watch
	defer cancel()
	for _, list := range []client.ObjectList{&s.classes, &s.gateways, &s.tcp, &s.udp, &s.grants} {
		if err := cache.List(limited, list, client.UnsafeDisableDeepCopy); err != nil && !meta.IsNoMatchError(err) {
			return nil, err
		}
	}
	err := cache.List(limited, &s.labelled, client.HasLabels{v1alpha1.LabelGatewayName}, client.UnsafeDisableDeepCopy)
	return s, err
}

// namespace returns one without labels if it is not cached yet. Its arrival brings another pass.
func (s *snapshot) namespace(name string) *metav1.ObjectMeta {
	n := corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}
	_ = s.cache.Get(s.ctx, types.NamespacedName{Name: name}, &n)
	return &n.ObjectMeta
}

func (s *snapshot) NamespaceLabels(name string) labels.Set { return s.namespace(name).Labels }

func (s *snapshot) Service(name types.NamespacedName) *corev1.Service {
	service := new(corev1.Service)
	if err := s.cache.Get(s.ctx, name, service); err != nil {
		return nil
	}
	return service
}

func (s *snapshot) Grants(namespace string) (grants []*gw.ReferenceGrant) {
	for i := range s.grants.Items {
		if g := &s.grants.Items[i]; g.Namespace == namespace {
			grants = append(grants, g)
		}
	}
	return grants
}

func (s *snapshot) routes() (routes []*gateway.Route) {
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
