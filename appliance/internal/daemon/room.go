package daemon

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/weir-lb/weir/ctrl/model"
)

// A load is what counts against the appliance's limits.
type load struct {
	vips, backends int
}

func (l *load) add(v *model.VIP, sign int) {
	if v != nil {
		l.vips, l.backends = l.vips+sign, l.backends+sign*len(v.Backends)
	}
}

func (l load) plus(other load, sign int) load {
	return load{l.vips + sign*other.vips, l.backends + sign*other.backends}
}

func (l load) fits() bool { return l.vips <= model.MaxVIPs && l.backends <= model.MaxBackends }

// crowdedOut returns the Services that must go for the rest to fit into total: each time
// the largest, of the namespace that takes most. So the answer does not depend on who came first.
func crowdedOut(cluster vips, total load) map[string]bool {
	if total.fits() {
		return nil
	}
	services, namespaces, members := make(map[string]load), make(map[string]load), make(map[string][]string)
	for _, v := range cluster {
		namespace, _, _ := strings.Cut(v.Origin, "/")
		if _, known := services[v.Origin]; !known {
			members[namespace] = append(members[namespace], v.Origin)
		}
		one := load{1, len(v.Backends)}
		services[v.Origin], namespaces[namespace] = services[v.Origin].plus(one, 1), namespaces[namespace].plus(one, 1)
	}
	share := func(l load) int { return max(l.vips*model.MaxBackends, l.backends*model.MaxVIPs) }
	bySize := func(loads map[string]load) func(a, b string) int {
		return func(a, b string) int { return cmp.Or(cmp.Compare(share(loads[a]), share(loads[b])), cmp.Compare(a, b)) }
	}
	for _, list := range members {
		slices.SortFunc(list, bySize(services))
	}

	out, names := make(map[string]bool), slices.Collect(maps.Keys(members))
	for !total.fits() && len(out) < len(services) {
		namespace := slices.MaxFunc(names, bySize(namespaces))
		list := members[namespace]
		last := list[len(list)-1]
		members[namespace], out[last] = list[:len(list)-1], true
		total, namespaces[namespace] = total.plus(services[last], -1), namespaces[namespace].plus(services[last], -1)
	}
	return out
}
