package report

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/weir-lb/weir/ctrl"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

// These keep the object small, however much fails: it is written every few seconds, and all appliances watch it.
const (
	maxNamedFailures = 200
	maxRanges        = 4096
)

// failureReasons has the empty state for a VIP without backends.
var failureReasons = map[ctrl.BackendState]string{
	"":                  v1alpha1.ReasonNoEndpoints,
	ctrl.Unready:        v1alpha1.ReasonNoEndpoints,
	ctrl.BackendDrained: v1alpha1.ReasonBackendsDrained,
	ctrl.Unreachable:    v1alpha1.ReasonBackendsUnreachable,
	ctrl.Unhealthy:      v1alpha1.ReasonBackendsUnhealthy,
	ctrl.Pending:        v1alpha1.ReasonPending,
}

func serving(a ctrl.Availability) *v1alpha1.Serving {
	s := &v1alpha1.Serving{
		Announced: ranges(a.Announced),
		Withheld:  ranges(a.Withheld),
		Unrouted:  ranges(a.Unrouted),
		Failures:  failures(a.Outages),
	}
	// Server-side apply would turn an object that has lost its last field into null, and refuse that.
	if s.Announced == nil {
		s.Announced = []string{}
	}
	return s
}

// failures has one entry for each of the first Services that fail. It lists the rest by reason and address.
func failures(outages []ctrl.Outage) []v1alpha1.Failure {
	slices.SortFunc(outages, func(x, y ctrl.Outage) int { return cmp.Or(sharedFirst(x, y), x.Compare(y.Key)) })
	var list []v1alpha1.Failure
	seen := make(map[string]bool)
	unnamed := make(map[string][]netip.Addr)
	for _, o := range outages {
		if seen[o.Origin] {
			continue
		}
		seen[o.Origin] = true
		reason := failureReasons[o.State]
		if len(list) < maxNamedFailures {
			list = append(list, v1alpha1.Failure{Reason: reason, Service: o.Origin, Message: describeOutage(o)})
		} else {
			unnamed[reason] = append(unnamed[reason], o.Addr.Addr())
		}
	}
	for _, reason := range slices.Sorted(maps.Keys(unnamed)) {
		list = append(list, v1alpha1.Failure{Reason: reason, Addresses: ranges(unnamed[reason])})
	}
	return list
}

// sharedFirst prefers Services that share an address, because only a name can tell those apart.
func sharedFirst(x, y ctrl.Outage) int {
	switch {
	case x.Shared == y.Shared:
		return 0
	case x.Shared:
		return -1
	}
	return 1
}

func describeOutage(o ctrl.Outage) string {
	if o.Backends == 0 {
		return fmt.Sprintf("%s has no backend", o.Key)
	}
	return fmt.Sprintf("%s has 0 of %d backends healthy; %s is %s: %.300s",
		o.Key, o.Backends, o.Backend.Addr(), o.State, o.Reason)
}

// ranges joins consecutive addresses as FIRST-LAST. Pools give addresses in order, so there are few.
func ranges(addrs []netip.Addr) (list []string) {
	slices.SortFunc(addrs, netip.Addr.Compare)
	addrs = slices.Compact(addrs)
	for len(addrs) > 0 && len(list) < maxRanges {
		n := 1
		for n < len(addrs) && addrs[n] == addrs[n-1].Next() {
			n++
		}
		text := addrs[0].String()
		if n > 1 {
			text += "-" + addrs[n-1].String()
		}
		list = append(list, text)
		addrs = addrs[n:]
	}
	return list
}
