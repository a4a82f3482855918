package elasticips

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	ct "github.com/weir-lb/weir/k8s/internal/controller/controllertest"
	"github.com/weir-lb/weir/k8s/internal/controller/fleet"
	"github.com/weir-lb/weir/k8s/internal/controller/queue"
	"github.com/weir-lb/weir/k8s/internal/controller/served"
	"github.com/weir-lb/weir/k8s/internal/ipam"
)

// informers counts the watches that are started, and says whether they have synced.
type informers struct {
	cache.Informers
	started int
	synced  bool
}

type informer struct {
	cache.Informer
	all *informers
}

type registration struct {
	toolscache.ResourceEventHandlerRegistration
	all *informers
}

func (i *informers) GetInformer(context.Context, client.Object, ...cache.InformerGetOption) (cache.Informer, error) {
	i.started++
	return informer{all: i}, nil
}

func (i informer) AddEventHandler(toolscache.ResourceEventHandler) (toolscache.ResourceEventHandlerRegistration, error) {
	return registration{all: i.all}, nil
}

func (r registration) HasSynced() bool { return r.all.synced }

type rig struct {
	*testing.T
	*ct.Cluster
	*Reconciler
	informers *informers
}

func newRig(t *testing.T, addresses v1alpha1.Addresses) rig {
	c := ct.New()
	i := new(informers)
	return rig{t, c, New(c.Client(), ct.Ledger(addresses), served.NewTracker(), fleet.New(), i), i}
}

func (r rig) add(name, fields string) *v1alpha1.ElasticIP {
	e := ct.Add[v1alpha1.ElasticIP](r.T, r.Cluster, "metadata: {name: "+name+"}, spec: {"+fields+"}")
	r.Update(nil, e, new(ct.Queue))
	return e
}

// expect reconciles, delivers what was written, and checks the Ready condition, address and target of one ElasticIP.
func (r rig) expect(e *v1alpha1.ElasticIP, want string) {
	r.Helper()
	if err := r.Reconcile(r.Context()); err != nil {
		r.Fatal(err)
	}
	for _, old := range slices.Collect(maps.Values(r.objects)) {
		r.Update(old, ct.Latest(r.Cluster, old), new(ct.Queue))
	}
	s := ct.Latest(r.Cluster, e).Status
	got := fmt.Sprint(ct.Condition(s.Conditions, v1alpha1.ConditionReady), " ", s.Address, " ", s.Inside.Target)
	ct.Expect(r.T, e.Name, strings.TrimSpace(got), want)
}

func TestTheOlderElasticIPKeepsATarget(t *testing.T) {
	r := newRig(t, "192.0.2.100-192.0.2.101")
	older := r.add("z", "floating: {target: 10.0.0.1}")
	newer := r.add("a", "floating: {target: 10.0.0.1}")
	r.expect(older, "True Applied 192.0.2.100 10.0.0.1")
	r.expect(newer, "False Conflict 192.0.2.101")
	ct.Expect(t, "writes", r.Writes, "2")
	ct.Expect(t, "watches of pods", r.informers.started, "0")
}

func TestAnInvalidEditLeavesTheLastRulesInForce(t *testing.T) {
	r := newRig(t, "192.0.2.100")
	e := r.add("web", "floating: {target: 10.0.0.1}")
	r.expect(e, "True Applied 192.0.2.100 10.0.0.1")
	next := ct.Latest(r.Cluster, e)
	next.Spec.Floating.Target = "127.0.0.1"
	r.Put(next)
	r.Update(e, next, new(ct.Queue))
	r.expect(e, "False Invalid 192.0.2.100 10.0.0.1")
}

func TestAGroupThatNobodyRunsIsNamed(t *testing.T) {
	r := newRig(t, "192.0.2.100")
	e := r.add("web", "floating: {target: 10.0.0.1}, vrrpInstance: 7")
	r.expect(e, "False NoGroup 192.0.2.100 10.0.0.1")
	r.fleet.UpdateAppliance(nil,
		ct.Add[v1alpha1.Appliance](t, r.Cluster, "metadata: {name: lb}, status: {vrrp: [{id: 7}]}"))
	r.expect(e, "True Applied 192.0.2.100 10.0.0.1")
}

func TestNothingIsWrittenUntilAllPodsAreKnown(t *testing.T) {
	r := newRig(t, "192.0.2.100")
	ct.Add[corev1.Pod](t, r.Cluster, "metadata: {namespace: shop, name: db}, status: {podIPs: [{ip: 10.0.0.1}]}")
	e := r.add("web", "floating: {pod: {namespace: shop, name: db}}")
	if err := r.Reconcile(t.Context()); !errors.Is(err, queue.ErrCacheBehind) || r.Writes > 0 {
		t.Fatalf("%d writes: %v", r.Writes, err)
	}
	r.informers.synced = true
	r.expect(e, "True Applied 192.0.2.100 10.0.0.1")
}

func TestAnAddressIsFreedOnlyWhenTheAPIServerSaysThatItsObjectIsGone(t *testing.T) {
	r := newRig(t, "192.0.2.100")
	first := r.add("first", "")
	second := r.add("second", "")
	r.expect(first, "True Reserved 192.0.2.100")
	r.expect(second, "False PoolExhausted")

	r.Update(first, nil, new(ct.Queue))
	if err := r.Reconcile(t.Context()); !errors.Is(err, queue.ErrCacheBehind) {
		t.Fatalf("got %v", err)
	}
	r.Delete(first)
	r.expect(second, "False PoolExhausted") // this pass frees the address at its end
	r.expect(second, "True Reserved 192.0.2.100")
}

func TestNoRuleAppliesWhileAnotherObjectHasClaimedTheAddress(t *testing.T) {
	r := newRig(t, "192.0.2.100")
	e := r.add("kept", "namespaces: [shop]")
	r.expect(e, "True Reserved 192.0.2.100")
	borrower := ipam.Claimant{
		Kind:         "Gateway",
		Object:       &metav1.ObjectMeta{Namespace: "shop", Name: "edge"},
		Reservations: "kept",
		Families:     []string{"IPv4"},
	}
	r.ledger.PlanClaimant(borrower, new(metav1.ObjectMeta))
	r.expect(e, "True Claimed 192.0.2.100")

	next := ct.Latest(r.Cluster, e)
	next.Spec.Floating = &v1alpha1.Floating{Target: "10.0.0.1"}
	r.Put(next)
	r.Update(e, next, new(ct.Queue))
	r.expect(e, "False Conflict 192.0.2.100")
}
