package translate

import (
	"math"
	"slices"

	"github.com/weir-lb/weir/ctrl/model"
)

// promoteDraining has a Service keep its share while all its endpoints terminate.
// Otherwise the ready endpoints of the route's other Services would take it.
func promoteDraining(backends []model.Backend) {
	if slices.ContainsFunc(backends, func(b model.Backend) bool { return b.Readiness == model.Ready }) {
		return
	}
	for i, b := range backends {
		if b.Readiness == model.Draining {
			backends[i].Readiness, backends[i].Reason = model.Ready, ""
		}
	}
}

// A weighted backend has its part of its Service's weight in a route.
type weighted struct {
	model.Backend
	share float64
}

// weigh divides a Service's weight among those of its backends that are ready.
func weigh(backends []model.Backend, weight int) (list []weighted) {
	sum := 0
	for _, b := range backends {
		if b.Readiness == model.Ready {
			sum += b.Weight
		}
	}
	if sum == 0 {
		sum = len(backends)
	}
	for _, b := range backends {
		if weight == 0 {
			b.Readiness, b.Reason = model.Unready, "its Service has the weight 0 in the route"
		}
		list = append(list, weighted{b, float64(weight*b.Weight) / float64(sum)})
	}
	return list
}

// merge adds up the shares of a pod that is behind several Services, and scales all to the model's range of weights.
func merge(all []weighted) (list []model.Backend) {
	slices.SortStableFunc(all, func(a, b weighted) int { return byAddrThenReadiness(a.Backend, b.Backend) })
	var distinct []weighted
	for _, b := range all {
		last := len(distinct) - 1
		if last < 0 || distinct[last].Addr != b.Addr {
			distinct = append(distinct, b)
		} else if distinct[last].Readiness == b.Readiness {
			distinct[last].share += b.share
		}
	}
	largest := math.SmallestNonzeroFloat64
	for _, b := range distinct {
		largest = max(largest, b.share)
	}
	for _, b := range distinct {
		b.Weight = max(int(math.Round(b.share/largest*model.MaxWeight)), 1)
		list = append(list, b.Backend)
	}
	return list
}
