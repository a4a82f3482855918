package controller

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gw "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/elastic"
)

// One appliance's fault bears on every Service at once, so these bound the writes that it causes.
const (
	reviewInterval = time.Second
	// The most verdicts that change in one review.
	reviewBudget = 100
	// How long bad news must last. A failover or a restart, and the reports of it, take less.
	settleTime = 5 * time.Second
	// Likewise for other words on the same reason.
	rewordTime = 30 * time.Second
)

// verdicts holds the condition Served of every object that has an address.
type verdicts struct {
	mu       sync.Mutex
	subjects map[types.NamespacedName]*subject // by their names in the ledger
}

type subject struct {
	uid         types.UID
	addrs       []netip.Addr
	lacksTarget bool // it floats, and to nobody
	shown       verdict
	differs     time.Time // since when shown is out of date, if it is
}

// describe returns a subject without addresses for an object of which there is nothing to serve.
func describe(object client.Object) subject {
	s := subject{uid: object.GetUID()}
	add := func(text string) {
		if addr, err := netip.ParseAddr(text); err == nil {
			s.addrs = append(s.addrs, addr)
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
		if status := object.Status; !elastic.Reserves(status.Applied) {
			add(status.Address)
			s.lacksTarget = status.Applied.Floating != nil && status.Inside.Target == ""
		}
	}
	return s
}

// render gives an object that holds addresses its latest verdict, and has it reviewed from then on.
func (v *verdicts) render(object client.Object, origin types.NamespacedName, conditions *[]metav1.Condition, holds bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	next := describe(object)
	if !holds || len(next.addrs) == 0 {
		delete(v.subjects, origin)
		meta.RemoveStatusCondition(conditions, v1alpha1.ConditionServed)
		return
	}
	if old := v.subjects[origin]; old != nil && old.uid == next.uid {
		next.shown, next.differs = old.shown, old.differs
	} else if c := meta.FindStatusCondition(*conditions, v1alpha1.ConditionServed); c != nil {
		next.shown = verdict{c.Status, c.Reason, c.Message}
	}
	if v.subjects == nil {
		v.subjects = make(map[types.NamespacedName]*subject)
	}
	v.subjects[origin] = &next

	if next.shown.reason == "" {
		meta.RemoveStatusCondition(conditions, v1alpha1.ConditionServed)
		return
	}
	c := condition(object, v1alpha1.ConditionServed, false, next.shown.reason, next.shown.message)
	c.Status = next.shown.status
	meta.SetStatusCondition(conditions, c)
}

// review judges every subject, forgets those that are gone, and returns those whose verdict has changed.
func (v *verdicts) review(all reports, exists func(types.NamespacedName) bool, now time.Time) (changed []types.NamespacedName) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for origin, s := range v.subjects {
		if !exists(origin) {
			delete(v.subjects, origin)
			continue
		}
		next := all.judge(origin.String(), s.addrs)
		if s.lacksTarget {
			next = unserved(v1alpha1.ReasonNoEndpoints, "It floats to nobody; see the condition Ready.")
		}
		if next == s.shown {
			s.differs = time.Time{}
			continue
		}
		if s.differs.IsZero() {
			s.differs = now
		}
		if now.Sub(s.differs) >= delay(s.shown, next) && len(changed) < reviewBudget {
			s.shown, s.differs = next, time.Time{}
			changed = append(changed, origin)
		}
	}
	return changed
}

func delay(shown, next verdict) time.Duration {
	switch {
	case next == servedVerdict:
		return 0
	case next.reason == shown.reason && next.status == shown.status:
		return rewordTime
	}
	return settleTime
}

// reports reads those of the appliances that run.
func (f *fleet) reports() (all reports) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(f.appliances)) {
		if a := f.appliances[name]; a.Running() {
			all = append(all, readReport(a))
		}
	}
	return all
}

// watchServed has each object reconciled whose verdict changes, for as long as this controller leads.
func (r *services) watchServed(ctx context.Context, q queue) error {
	go wait.UntilWithContext(ctx, func(context.Context) {
		for _, origin := range r.fleet.review(r.fleet.reports(), r.ledger.Knows, time.Now()) {
			q.Add(requestFor(origin))
		}
	}, reviewInterval)
	return nil
}

// announceServed makes an Event of bad news that has been written, and of its end.
func (a api) announceServed(object client.Object, before, after []metav1.Condition) {
	c := meta.FindStatusCondition(after, v1alpha1.ConditionServed)
	if c == nil {
		return
	}
	good := c.Status == metav1.ConditionTrue
	if !good || meta.FindStatusCondition(before, c.Type) != nil {
		a.announce(object, before, *c, good)
	}
}
