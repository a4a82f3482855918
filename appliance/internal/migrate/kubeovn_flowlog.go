package migrate

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/weir-lb/weir/appliance/internal/manifest"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

// conntrackLog converts an egress gateway's log. Where a filter cannot be carried over, more flows are logged.
func conntrackLog(f *manifest.Field) *v1alpha1.FlowLog {
	if !f.At("enabled").Boolean() {
		f.MarkRead()
		return nil
	}
	l := &v1alpha1.FlowLog{
		Include: logFilters(f.At("filters", "include")),
		Exclude: logFilters(f.At("filters", "exclude")),
		RateLimit: v1alpha1.LogLimit{
			RecordsPerSecond: int32(f.At("rateLimit", "recordsPerSecond").Number(1, 1e5)),
			Burst:            int32(f.At("rateLimit", "burst").Number(1, 1e6)),
		},
	}
	for _, event := range f.At("events").Items() {
		l.Events = append(l.Events, event.OneOf("start", "end"))
	}
	if slices.ContainsFunc(f.At("filters", "include").Items(), unsupportedFilter) {
		l.Include = nil
	}
	return l
}

// unsupportedFilter reports whether a filter asks for more than a flow's first packet shows.
func unsupportedFilter(f *manifest.Field) bool {
	for _, key := range []string{"addressFamilies", "natTypes", "translated"} {
		if !f.At(key).Blank() {
			return true
		}
	}
	return slices.Contains(f.At("protocols").Words(), "other")
}

// logFilters returns a Match for each protocol of each filter.
func logFilters(list *manifest.Field) (all []v1alpha1.Match) {
	for _, f := range list.Items() {
		if unsupportedFilter(f) {
			f.Lose("Weir filters only by protocol and the original tuple, so more flows are logged")
			continue
		}
		tuple := f.At("original")
		m := v1alpha1.Match{
			Sources:      cidrs(tuple.At("sourceCIDRs")),
			Destinations: cidrs(tuple.At("destinationCIDRs")),
			SourcePorts:  filterPorts(tuple.At("sourcePorts")),
			Ports:        filterPorts(tuple.At("destinationPorts")),
		}
		protocols := f.At("protocols").Items()
		if len(protocols) == 0 {
			all = append(all, m)
		}
		for _, p := range protocols {
			m.Protocol = new(intstr.FromString(p.OneOf("tcp", "udp", "sctp", "icmp", "icmpv6")))
			all = append(all, m)
		}
	}
	return all
}

func filterPorts(list *manifest.Field) (ports []intstr.IntOrString) {
	for _, r := range list.Items() {
		ports = append(ports, portRange(r.At("start"), r.At("end"))...)
	}
	return ports
}
