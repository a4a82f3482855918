package migrate

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

// quantity returns nil for none.
func quantity(bits int64) *intstr.IntOrString {
	if bits == 0 {
		return nil
	} else if bits%1e6 == 0 {
		return new(intstr.FromString(fmt.Sprint(bits/1e6, "M")))
	}
	return new(intstr.FromString(strconv.FormatFloat(float64(bits)/1e3, 'f', -1, 64) + "k"))
}

func (f *field) bits() int64 {
	if f.blank() {
		return 0
	}
	return parse(f, model.ParseBits)
}

func rates(f *field) *v1alpha1.Bandwidth {
	if f.blank() {
		return nil
	}
	return &v1alpha1.Bandwidth{Limit: v1alpha1.Limit{Ingress: quantity(f.at("ingress").bits()), Egress: quantity(f.at("egress").bits())}}
}

func byPriority(a, b *field) int {
	return cmp.Compare(a.at("priority").number(0, 1<<31), b.at("priority").number(0, 1<<31))
}

// bandwidth reads a QoSPolicy.
func (e *elastic) bandwidth(policy *object) *v1alpha1.Bandwidth {
	policy.spec("shared").read, policy.spec("bindingType").read = true, true
	limits, bursts := map[netip.Prefix]*v1alpha1.Limit{{}: {}}, make(map[netip.Prefix]int64)
	for _, r := range slices.SortedStableFunc(slices.Values(policy.spec("bandwidthLimitRules").items()), byPriority) {
		r.at("name").read, r.at("matchType").read, r.at("priority").read = true, true, true
		cidr := parse(r.at("matchValue"), func(text string) (netip.Prefix, error) {
			if end, cidr, _ := strings.Cut(strings.ToLower(text), " "); end == "src" || end == "dst" {
				return model.ParsePrefix(strings.TrimSpace(cidr))
			}
			return netip.Prefix{}, errors.New("is not src or dst, and a CIDR")
		})
		inward := r.at("direction").required().oneOf("ingress", "egress") == "ingress"
		bits, burst := r.at("rateMax").required().bits(), 8*r.at("burstMax").bits() // the latter counts megabytes
		if near := cidr.IsValid() && inward == strings.HasPrefix(r.at("matchValue").word(), "dst"); near && !cidr.Contains(e.addr) {
			if !slices.ContainsFunc(policy.elastics, func(other *elastic) bool { return cidr.Contains(other.addr) }) {
				r.at("matchValue").note("has no EIP of the input at the near end, so it limits nothing")
			}
			continue
		} else if near {
			cidr = netip.Prefix{}
		}
		rate := func(l *v1alpha1.Limit) **intstr.IntOrString {
			return map[bool]**intstr.IntOrString{true: &l.Ingress, false: &l.Egress}[inward]
		}
		// There the first match won, and here the narrowest does.
		if slices.ContainsFunc(slices.Collect(maps.Keys(limits)), func(wider netip.Prefix) bool { return *rate(limits[wider]) != nil && covers(wider, cidr) }) {
			r.note("a rule with a better priority limits the same traffic")
			continue
		}
		limits[cidr] = cmp.Or(limits[cidr], new(v1alpha1.Limit))
		*rate(limits[cidr]), bursts[cidr] = quantity(bits), min(cmp.Or(bursts[cidr], burst), cmp.Or(burst, bursts[cidr]))
		limits[cidr].Burst = quantity(bursts[cidr])
	}
	b := &v1alpha1.Bandwidth{Limit: *limits[netip.Prefix{}]}
	for _, cidr := range slices.SortedFunc(maps.Keys(limits), netip.Prefix.Compare)[1:] {
		b.Ranges = append(b.Ranges, v1alpha1.RangeLimit{CIDR: v1alpha1.Subnet(cidr.String()), Limit: *limits[cidr]})
	}
	return b
}

// covers takes the zero prefix for all addresses.
func covers(wider, p netip.Prefix) bool {
	return !wider.IsValid() || wider.Bits() <= p.Bits() && wider.Overlaps(p)
}

// portRange returns nothing for all ports.
func portRange(first, last *field) []intstr.IntOrString {
	switch from, to := max(first.port(), 1), cmp.Or(last.port(), first.port(), 65535); {
	case to < from:
		last.fail("is below the first port")
	case from == to:
		return []intstr.IntOrString{intstr.FromInt32(from)}
	case from > 1 || to < 65535:
		return []intstr.IntOrString{intstr.FromString(fmt.Sprintf("%d-%d", from, to))}
	}
	return nil
}

func flowLog(f *field) *v1alpha1.FlowLog {
	if !f.at("enabled").flag() {
		f.read = true
		return nil
	}
	l := &v1alpha1.FlowLog{
		Include: filters(f.at("filters", "include")), Exclude: filters(f.at("filters", "exclude")),
		RateLimit: v1alpha1.LogLimit{RecordsPerSecond: int32(f.at("rateLimit", "recordsPerSecond").number(1, 1e5)), Burst: int32(f.at("rateLimit", "burst").number(1, 1e6))},
	}
	for _, event := range f.at("events").items() {
		l.Events = append(l.Events, event.oneOf("start", "end"))
	}
	if slices.ContainsFunc(f.at("filters", "include").items(), unfit) {
		l.Include = nil
	}
	return l
}

// unfit reports whether a filter asks for more than a flow's first packet shows.
func unfit(filter *field) bool {
	return !filter.at("addressFamilies").blank() || !filter.at("natTypes").blank() || !filter.at("translated").blank() || slices.Contains(filter.at("protocols").words(), "other")
}

func filters(list *field) (matches []v1alpha1.Match) {
	for _, f := range list.items() {
		if unfit(f) {
			f.note("Weir filters only by protocol and the original tuple, so more flows are logged")
			continue
		}
		tuple := f.at("original")
		m := v1alpha1.Match{Sources: texts[v1alpha1.Subnet](tuple.at("sourceCIDRs").prefixes()), Destinations: texts[v1alpha1.Subnet](tuple.at("destinationCIDRs").prefixes())}
		for key, ports := range map[string]*[]intstr.IntOrString{"sourcePorts": &m.SourcePorts, "destinationPorts": &m.Ports} {
			for _, r := range tuple.at(key).items() {
				*ports = append(*ports, portRange(r.at("start"), r.at("end"))...)
			}
		}
		if len(f.at("protocols").items()) == 0 {
			matches = append(matches, m)
		}
		for _, p := range f.at("protocols").items() {
			m.Protocol = new(intstr.FromString(p.oneOf("tcp", "udp", "sctp", "icmp", "icmpv6")))
			matches = append(matches, m)
		}
	}
	return matches
}
