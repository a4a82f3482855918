package merge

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

// A plan says how the applied VIPs must change.
type plan struct {
	changed  []*model.VIP
	removed  []model.Key
	withheld map[model.Key]v1alpha1.Problem
}

// plan merges the cluster's VIPs with those of a file. It looks only at the keys that may have changed.
func (m *Merger) plan(file vipMap, touched []model.Key) plan {
	claims := claimsOf(file)
	evicted := evictions(m.cluster.vips, m.cluster.size.plus(claims.size))
	// A range or an elastic address of the file can conflict with keys other than its own.
	claimsOthers := func(k model.Key) bool { return (k.LastPort != 0 || k.IsElastic()) && m.file.vips[k] != file[k] }
	if len(evicted) > 0 || slices.ContainsFunc(touched, claimsOthers) {
		touched = slices.AppendSeq(touched, maps.Keys(m.cluster.vips))
	}
	touched = slices.AppendSeq(touched, maps.Keys(m.withheld))

	p := plan{withheld: make(map[model.Key]v1alpha1.Problem)}
	seen := make(map[model.Key]bool)
	for _, key := range touched {
		if seen[key] {
			continue
		}
		seen[key] = true
		wanted := file[key]
		if offered := m.cluster.vips[key]; offered != nil {
			if reason := whyWithheld(offered, claims, evicted); reason != "" {
				p.withheld[key] = v1alpha1.Problem{Service: offered.Origin, Message: key.String() + " " + reason}
			} else {
				wanted = offered
			}
		}
		switch {
		case reflect.DeepEqual(m.applied[key], wanted):
		case wanted == nil:
			p.removed = append(p.removed, key)
		default:
			p.changed = append(p.changed, wanted)
		}
	}
	return p
}

// whyWithheld returns "" for a VIP of the cluster that can be served.
func whyWithheld(v *model.VIP, file claims, evicted map[string]bool) string {
	switch {
	case file.hasPort(v.Key):
		return "is also in the appliance's file, which wins; remove it there, or exclude the address from its pool"
	case file.hasElasticConflict(v):
		return "has the address, the target or a source of an elastic address in the appliance's file, which wins; " +
			"remove one of the two"
	case evicted[v.Origin]:
		return fmt.Sprintf("is not served, since the appliance is past its limit of %d ports or %d backends, "+
			"and this namespace has the most; remove some", model.MaxVIPs, model.MaxBackends)
	}
	return ""
}

func (p plan) addTo(change model.Change) model.Change {
	change.Removed = p.removed
	for _, v := range p.changed {
		change.VIPs = append(change.VIPs, *v)
	}
	return change
}

// commit records a plan that has been applied, and logs what it newly withholds.
func (m *Merger) commit(p plan) {
	for _, key := range p.removed {
		delete(m.applied, key)
	}
	for _, v := range p.changed {
		m.applied[v.Key] = v
	}
	var problems []v1alpha1.Problem
	for _, key := range slices.SortedFunc(maps.Keys(p.withheld), model.Key.Compare) {
		problem := p.withheld[key]
		if problem != m.withheld[key] {
			m.log.Warn("part of a Service is not served", "service", problem.Service, "reason", problem.Message)
		}
		if len(problems) < k8s.MaxProblems {
			problems = append(problems, problem)
		}
	}
	m.withheld = p.withheld
	m.problems.Store(&problems)
}

// claims indexes what the file's VIPs keep from the cluster.
type claims struct {
	vips    vipMap
	ranges  map[netip.Addr][]model.Key
	elastic map[netip.Addr]*model.VIP
	size    size
}

func claimsOf(file vipMap) claims {
	c := claims{vips: file, ranges: make(map[netip.Addr][]model.Key), elastic: make(map[netip.Addr]*model.VIP)}
	for key, v := range file {
		c.size = c.size.plus(sizeOf(v))
		addr := key.Addr.Addr()
		if key.LastPort != 0 {
			c.ranges[addr] = append(c.ranges[addr], key)
		} else if key.IsElastic() {
			c.elastic[addr] = v
		}
	}
	return c
}

func (c claims) hasPort(key model.Key) bool {
	return c.vips[key] != nil || slices.ContainsFunc(c.ranges[key.Addr.Addr()], key.Overlaps)
}

func (c claims) hasElasticConflict(v *model.VIP) bool {
	if !v.HasEgress() {
		return c.elastic[v.Addr.Addr()] != nil
	}
	for _, elastic := range c.elastic {
		if elastic.ConflictsWith(v) {
			return true
		}
	}
	return false
}
