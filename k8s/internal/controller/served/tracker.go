// Package served decides the Served condition of Services, ElasticIPs and Gateways from the appliances' reports, and
// damps its changes. It is given the time, and leaves writing the condition to each object's reconciler.
package served

import (
	"net/netip"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gw "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/controller/status"
	"github.com/weir-lb/weir/k8s/internal/elastic"
)

// One appliance's fault affects every Service at once, so these bound the writes that it causes.
const (
	// ReviewInterval is how often to call Review.
	ReviewInterval = time.Second
	// At most this many verdicts change in one review.
	reviewBudget = 100
	// A failure must last this long to be shown. A failover or a restart, and the reports of it, take less.
	settleTime = 5 * time.Second
	// A new message for the same reason must last this long.
	rewordTime = 30 * time.Second
)

// A Tracker holds the verdict on every object that has an address. Its methods may be called from any goroutine.
type Tracker struct {
	mu      sync.Mutex
	objects map[types.NamespacedName]*tracked // by their names in the ledger
}

// NewTracker returns an empty Tracker.
func NewTracker() *Tracker { return &Tracker{objects: make(map[types.NamespacedName]*tracked)} }

type tracked struct {
	uid         types.UID
	addrs       []netip.Addr
	lacksTarget bool // it is a floating address whose pod is missing
	shown       verdict
	staleSince  time.Time // zero while shown is up to date
}

// describe finds no addresses in an object of which there is nothing to serve.
func describe(object client.Object) *tracked {
	t := &tracked{uid: object.GetUID()}
	add := func(text string) {
		if addr, err := netip.ParseAddr(text); err == nil {
			t.addrs = append(t.addrs, addr)
		}
	}
	switch object := object.(type) {
	case *corev1.Service:
		for _, ingress := range object.Status.LoadBalancer.Ingress {
			add(ingress.IP)
		}
	case *gw.Gateway:
		for _, a := range object.Status.Addresses {
			add(a.Value)
		}
	case *v1alpha1.ElasticIP:
		if s := object.Status; !elastic.Reserves(s.Applied) {
			add(s.Address)
			t.lacksTarget = s.Applied.Floating != nil && s.Inside.Target == ""
		}
	}
	return t
}

// Render puts an object's latest verdict among its conditions, and has the object reviewed from then on.
// Name is the object's in the ledger. Holds says that the addresses in its status are from Weir.
func (t *Tracker) Render(object client.Object, name types.NamespacedName, conditions *[]metav1.Condition, holds bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	next := describe(object)
	if !holds || len(next.addrs) == 0 {
		delete(t.objects, name)
		meta.RemoveStatusCondition(conditions, v1alpha1.ConditionServed)
		return
	}
	if old := t.objects[name]; old != nil && old.uid == next.uid {
		next.shown = old.shown
		next.staleSince = old.staleSince
	} else if c := meta.FindStatusCondition(*conditions, v1alpha1.ConditionServed); c != nil {
		next.shown = verdict{c.Status, c.Reason, c.Message}
	}
	t.objects[name] = next

	if next.shown.reason == "" {
		meta.RemoveStatusCondition(conditions, v1alpha1.ConditionServed)
		return
	}
	c := status.Condition(object, v1alpha1.ConditionServed, false, next.shown.reason, next.shown.message)
	c.Status = next.shown.status
	meta.SetStatusCondition(conditions, c)
}

// Review judges every object by the running appliances, which are in the order of their names.
// It forgets the objects that no longer exist, and returns those whose verdict has changed.
func (t *Tracker) Review(
	running []*v1alpha1.Appliance, exists func(types.NamespacedName) bool, now time.Time,
) (changed []types.NamespacedName) {
	all := readReports(running)
	t.mu.Lock()
	defer t.mu.Unlock()
	for name, o := range t.objects {
		if !exists(name) {
			delete(t.objects, name)
			continue
		}
		next := all.judge(name.String(), o.addrs)
		if o.lacksTarget {
			next = unserved(v1alpha1.ReasonNoEndpoints, "It floats to nobody; see the condition Ready.")
		}
		if next == o.shown {
			o.staleSince = time.Time{}
			continue
		}
		if o.staleSince.IsZero() {
			o.staleSince = now
		}
		if now.Sub(o.staleSince) >= delay(o.shown, next) && len(changed) < reviewBudget {
			o.shown = next
			o.staleSince = time.Time{}
			changed = append(changed, name)
		}
	}
	return changed
}

// delay returns how long the next verdict must last before it replaces the one that is shown.
func delay(shown, next verdict) time.Duration {
	switch {
	case next == servedVerdict:
		return 0
	case next.reason == shown.reason && next.status == shown.status:
		return rewordTime
	}
	return settleTime
}

// Announce records an Event for a failure that has just been written, and for its end.
func Announce(api status.Client, object client.Object, before, after []metav1.Condition) {
	c := meta.FindStatusCondition(after, v1alpha1.ConditionServed)
	if c == nil {
		return
	}
	good := c.Status == metav1.ConditionTrue
	if !good || meta.FindStatusCondition(before, c.Type) != nil {
		api.Announce(object, before, *c, good)
	}
}
