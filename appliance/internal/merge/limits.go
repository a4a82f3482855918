package merge

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/weir-lb/weir/ctrl/model"
)

// A size is what counts against the appliance's limits.
type size struct {
	vips, backends int
}

func sizeOf(v *model.VIP) size {
	if v == nil {
		return size{}
	}
	return size{1, len(v.Backends)}
}

func (s size) plus(other size) size  { return size{s.vips + other.vips, s.backends + other.backends} }
func (s size) minus(other size) size { return size{s.vips - other.vips, s.backends - other.backends} }
func (s size) fits() bool            { return s.vips <= model.MaxVIPs && s.backends <= model.MaxBackends }

// share is the larger of the two fractions of a limit, over their common denominator.
func (s size) share() int { return max(s.vips*model.MaxBackends, s.backends*model.MaxVIPs) }

// sizes holds those of Services or of namespaces, by name.
type sizes map[string]size

func (s sizes) compare(a, b string) int {
	return cmp.Or(cmp.Compare(s[a].share(), s[b].share()), cmp.Compare(a, b))
}

// evictions returns the Services that must go for total to fit. Each step takes the largest Service of the largest
// namespace, so the answer does not depend on which came first.
func evictions(cluster vipMap, total size) map[string]bool {
	if total.fits() {
		return nil
	}
	services := make(sizes)
	for _, v := range cluster {
		services[v.Origin] = services[v.Origin].plus(sizeOf(v))
	}
	namespaces := make(sizes)
	members := make(map[string][]string) // the smallest first
	for _, service := range slices.SortedFunc(maps.Keys(services), services.compare) {
		namespace, _, _ := strings.Cut(service, "/")
		namespaces[namespace] = namespaces[namespace].plus(services[service])
		members[namespace] = append(members[namespace], service)
	}

	evicted := make(map[string]bool)
	names := slices.Collect(maps.Keys(namespaces))
	for !total.fits() && len(evicted) < len(services) {
		namespace := slices.MaxFunc(names, namespaces.compare)
		last := len(members[namespace]) - 1
		service := members[namespace][last]
		members[namespace] = members[namespace][:last]
		evicted[service] = true
		namespaces[namespace] = namespaces[namespace].minus(services[service])
		total = total.minus(services[service])
	}
	return evicted
}
