package controller

import (
	"context"
	"errors"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/elastic"
	"github.com/weir-lb/weir/k8s/internal/gateway"
)

const longestSilence = 3 * v1alpha1.HeartbeatInterval

// fleet marks the Appliances that have fallen silent, and tells the Services' owners what the rest report.
type fleet struct {
	api
	verdicts
	heard map[types.UID]beat // belongs to inspect

	mu         sync.Mutex
	appliances map[string]*v1alpha1.Appliance
	peers      map[string]netip.Addr // of the BGPPeers
	known      speakers
	changed    func(queue) // is called when that has
}

func newFleet(a api) *fleet {
	return &fleet{api: a, appliances: make(map[string]*v1alpha1.Appliance), peers: make(map[string]netip.Addr)}
}

func running(a *v1alpha1.Appliance) bool { return a != nil && a.Running() }

// manned reports whether any appliance runs.
func (f *fleet) manned() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.ContainsFunc(slices.Collect(maps.Values(f.appliances)), running)
}

// groupsOf lists the VRRP groups of an appliance that runs.
func groupsOf(a *v1alpha1.Appliance) (ids []int32) {
	if running(a) {
		for _, r := range a.Status.VRRP {
			ids = append(ids, r.ID)
		}
	}
	return ids
}

// runs reports whether any appliance takes part in a group.
func (f *fleet) runs(id int32) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.ContainsFunc(slices.Collect(maps.Values(f.appliances)), func(a *v1alpha1.Appliance) bool { return slices.Contains(groupsOf(a), id) })
}

func (f *fleet) update(old, next *v1alpha1.Appliance, q queue) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if next == nil {
		delete(f.appliances, old.Name)
	} else {
		f.appliances[next.Name] = next
	}
	if !slices.Equal(groupsOf(old), groupsOf(next)) {
		q.Add(requestForAll(elastic.Kind))
	}
	if running(old) != running(next) {
		q.Add(requestForAll(gateway.Kind))
	}
	f.survey(q)
}

// links returns the appliances' addresses, in order.
func (f *fleet) links() (links []netip.Prefix) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, a := range f.appliances {
		links = append(links, linksOf(a)...)
	}
	slices.SortFunc(links, netip.Prefix.Compare)
	return links
}

// A beat is timed by our clock, since the appliance's may be wrong.
type beat struct {
	stamp metav1.Time
	at    time.Time
}

func (f *fleet) inspect(ctx context.Context) error {
	var list v1alpha1.ApplianceList
	if err := f.live.List(ctx, &list); err != nil {
		f.heard = nil // they may be cut off just as we are
		return err
	}
	heard := make(map[types.UID]beat)
	var errs []error
	for i := range list.Items {
		a := &list.Items[i]
		last, ok := f.heard[a.UID]
		if !ok || !last.stamp.Equal(&a.Status.Heartbeat) {
			last = beat{a.Status.Heartbeat, time.Now()}
		}
		if heard[a.UID] = last; time.Since(last.at) > longestSilence {
			errs = append(errs, f.markSilent(ctx, a))
		}
	}
	f.heard = heard
	return errors.Join(errs...)
}

func (f *fleet) markSilent(ctx context.Context, a *v1alpha1.Appliance) error {
	if !a.Running() {
		return nil
	}
	c := condition(a, v1alpha1.ConditionReady, false, "Silent",
		"The appliance has stopped reporting. It may still forward, if it is only cut off from the API server. Run 'weir status' on it, or delete this object if it is retired.")
	c.Status = metav1.ConditionUnknown
	meta.SetStatusCondition(&a.Status.Conditions, c)
	err := f.Status().Update(ctx, a)
	if err == nil {
		f.event(a, false, c.Reason, c.Message)
	}
	return err
}
