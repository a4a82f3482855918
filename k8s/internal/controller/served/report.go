package served

import (
	"go4.org/netipx"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

// A report is the status of a running appliance, indexed by origin and by address.
type report struct {
	*v1alpha1.Appliance
	announced, withheld, unrouted *netipx.IPSet
	problems                      map[string][]string         // by origin
	failures                      map[string]v1alpha1.Failure // likewise
	unnamed                       []unnamedFailure
}

// An unnamedFailure lists by address the Services that did not fit in the report by name.
type unnamedFailure struct {
	reason string
	addrs  *netipx.IPSet
}

func readReport(a *v1alpha1.Appliance) *report {
	r := &report{Appliance: a, problems: make(map[string][]string), failures: make(map[string]v1alpha1.Failure)}
	for _, p := range a.Status.Problems {
		r.problems[p.Service] = append(r.problems[p.Service], p.Message)
	}
	var s v1alpha1.Serving
	if a.Status.Serving != nil {
		s = *a.Status.Serving
	}
	r.announced = readRanges(s.Announced)
	r.withheld = readRanges(s.Withheld)
	r.unrouted = readRanges(s.Unrouted)
	for _, f := range s.Failures {
		if _, known := failureAdvice[f.Reason]; !known { // it may not be valid in a condition
			f.Reason = v1alpha1.ReasonNotForwarded
		}
		if f.Service != "" {
			r.failures[f.Service] = f
		} else {
			r.unnamed = append(r.unnamed, unnamedFailure{f.Reason, readRanges(f.Addresses)})
		}
	}
	return r
}

func readRanges(list []string) *netipx.IPSet {
	var b netipx.IPSetBuilder
	for _, text := range list {
		if r, err := model.ParseRange(text); err == nil {
			b.AddRange(r)
		}
	}
	set, _ := b.IPSet() // all its ranges are valid
	return set
}

// reports are those of all running appliances, in the order of their names.
type reports []*report

func readReports(running []*v1alpha1.Appliance) (all reports) {
	for _, a := range running {
		all = append(all, readReport(a))
	}
	return all
}
