package warnings

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"github.com/weir-lb/weir/ctrl/internal/catalog"
	"github.com/weir-lb/weir/ctrl/internal/decide"
	"github.com/weir-lb/weir/ctrl/model"
)

const maxNamedBackends = 5

type failure struct {
	vip     model.Key
	backend netip.AddrPort
}

func (f failure) compare(other failure) int {
	return cmp.Or(f.vip.Compare(other.vip), f.backend.Compare(other.backend))
}

// Backends names the first few that are out of reach or fail their health check, and counts the rest.
func Backends(vips *catalog.Catalog) (list []string) {
	first := firstFailures(vips)
	for _, f := range first {
		j := vips.Get(f.vip).Judged[f.backend]
		name := catalog.BackendName(f.backend)
		list = append(list, fmt.Sprintf("the backend %s of %s is %s: %s", name, f.vip, j.State, j.Reason))
	}
	if more := failing(vips.Total()) - len(first); more > 0 {
		list = append(list, fmt.Sprintf("%d more backends are unreachable or unhealthy; see 'weir backends'", more))
	}
	return list
}

func failing(t *decide.Tally) int { return t.Count(decide.Unreachable) + t.Count(decide.Unhealthy) }

// firstFailures keeps a short sorted list, so that a mass failure does not have every report sort all backends.
func firstFailures(vips *catalog.Catalog) (first []failure) {
	for key, v := range vips.All() {
		tooLate := len(first) == maxNamedBackends && key.Compare(first[len(first)-1].vip) > 0
		if tooLate || failing(&v.Tally) == 0 {
			continue
		}
		for backend, j := range v.Judged {
			if !j.State.Failing() {
				continue
			}
			f := failure{key, backend}
			if i, _ := slices.BinarySearchFunc(first, f, failure.compare); i < maxNamedBackends {
				first = slices.Insert(first, i, f)
				first = first[:min(len(first), maxNamedBackends)]
			}
		}
	}
	return first
}
