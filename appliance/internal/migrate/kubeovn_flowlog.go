package migrate

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

// conntrackLog converts an egress gateway's log. Where a filter cannot be carried over, more flows are logged.
func conntrackLog(f *field) *v1alpha1.FlowLog {
	if !f.at("enabled").boolean() {
		f.markRead()
		return nil
	}
	l := &v1alpha1.FlowLog{
		Include: logFilters(f.at("filters", "include")),
		Exclude: logFilters(f.at("filters", "exclude")),
		RateLimit: v1alpha1.LogLimit{
			RecordsPerSecond: int32(f.at("rateLimit", "recordsPerSecond").number(1, 1e5)),
			Burst:            int32(f.at("rateLimit", "burst").number(1, 1e6)),
		},
	}
	for _, event := range f.at("events").items() {
		l.Events = append(l.Events, event.oneOf("start", "end"))
	}
	if slices.ContainsFunc(f.at("filters", "include").items(), unsupportedFilter) {
		l.Include = nil
	}
	return l
}

// unsupportedFilter reports whether a filter asks for more than a flow's first packet shows.
func unsupportedFilter(f *field) bool {
	for _, key := range []string{"addressFamilies", "natTypes", "translated"} {
		if !f.at(key).blank() {
			return true
		}
	}
	return slices.Contains(f.at("protocols").words(), "other")
}

// logFilters returns a Match for each protocol of each filter.
func logFilters(list *field) (all []v1alpha1.Match) {
	for _, f := range list.items() {
		if unsupportedFilter(f) {
			f.lose("Weir filters only by protocol and the original tuple, so more flows are logged")
			continue
		}
		tuple := f.at("original")
		m := v1alpha1.Match{
			Sources:      tuple.at("sourceCIDRs").cidrs(),
			Destinations: tuple.at("destinationCIDRs").cidrs(),
			SourcePorts:  filterPorts(tuple.at("sourcePorts")),
			Ports:        filterPorts(tuple.at("destinationPorts")),
		}
		protocols := f.at("protocols").items()
		if len(protocols) == 0 {
			all = append(all, m)
		}
		for _, p := range protocols {
			m.Protocol = new(intstr.FromString(p.oneOf("tcp", "udp", "sctp", "icmp", "icmpv6")))
			all = append(all, m)
		}
	}
	return all
}

func filterPorts(list *field) (ports []intstr.IntOrString) {
	for _, r := range list.items() {
		ports = append(ports, portRange(r.at("start"), r.at("end"))...)
	}
	return ports
}
