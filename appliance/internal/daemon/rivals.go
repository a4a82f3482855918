package daemon

import (
	"fmt"
	"maps"
	"net/netip"
	"reflect"
	"slices"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/k8s"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

// merge adds to change what differs of the given keys and of those that were withheld.
func (m *merger) merge(file vips, keys []model.Key, change model.Change) (_ model.Change, commit func()) {
	next, seen, withheld := make(vips), make(map[model.Key]bool), make(map[model.Key]v1alpha1.Problem)
	total := m.offered
	ranges, elastic := make(map[netip.Addr][]model.Key), make(elastics)
	for key, v := range file {
		if total.add(v, 1); key.LastPort != 0 {
			ranges[key.Addr.Addr()] = append(ranges[key.Addr.Addr()], key)
		} else if key.IsElastic() {
			elastic[key.Addr.Addr()] = v
		}
	}
	out := crowdedOut(m.cluster, total)
	if len(out) > 0 || slices.ContainsFunc(keys, func(k model.Key) bool { return (k.LastPort != 0 || k.IsElastic()) && m.file[k] != file[k] }) {
		keys = slices.AppendSeq(keys, maps.Keys(m.cluster))
	}
	for _, key := range slices.AppendSeq(keys, maps.Keys(m.withheld)) {
		if seen[key] {
			continue
		}
		seen[key] = true
		old, wanted, offered := m.applied[key], file[key], m.cluster[key]
		switch {
		case offered != nil && (wanted != nil || slices.ContainsFunc(ranges[key.Addr.Addr()], key.Overlaps)):
			withheld[key] = v1alpha1.Problem{Service: offered.Origin, Message: fmt.Sprintf("%s is also in the appliance's file, which wins; remove it there, or exclude the address from its pool", key)}
		case offered != nil && elastic.exclude(offered):
			withheld[key] = v1alpha1.Problem{Service: offered.Origin, Message: fmt.Sprintf("%s has the address, the target or a source of an elastic address in the appliance's file, which wins; remove one of the two", key)}
		case offered != nil && out[offered.Origin]:
			withheld[key] = v1alpha1.Problem{Service: offered.Origin, Message: fmt.Sprintf("%s is not served, since the appliance is past its limit of %d ports or %d backends, and this namespace has the most; remove some", key, model.MaxVIPs, model.MaxBackends)}
		case offered != nil:
			wanted = offered
		}
		if reflect.DeepEqual(old, wanted) {
			continue
		}
		if next[key] = wanted; wanted == nil {
			change.Removed = append(change.Removed, key)
		} else {
			change.VIPs = append(change.VIPs, *wanted)
		}
	}
	return change, func() {
		for key, v := range next {
			if m.applied[key] = v; v == nil {
				delete(m.applied, key)
			}
		}
		m.withhold(withheld)
	}
}

// elastics holds those of the file.
type elastics map[netip.Addr]*model.VIP

func (all elastics) exclude(v *model.VIP) bool {
	if !v.HasEgress() {
		return all[v.Addr.Addr()] != nil
	}
	return slices.ContainsFunc(slices.Collect(maps.Values(all)), func(e *model.VIP) bool { return e.ConflictsWith(v) })
}

func (m *merger) withhold(withheld map[model.Key]v1alpha1.Problem) {
	var problems []v1alpha1.Problem
	for _, key := range slices.SortedFunc(maps.Keys(withheld), model.Key.Compare) {
		p := withheld[key]
		if p != m.withheld[key] {
			m.log.Warn("part of a Service is not served", "service", p.Service, "reason", p.Message)
		}
		if len(problems) < k8s.MaxProblems {
			problems = append(problems, p)
		}
	}
	m.withheld = withheld
	m.problems.Store(&problems)
}
