package spec

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

// Guard returns nil for one that does nothing. Whether it makes sense is for the model to say.
func (r *Reader) Guard(owner string, spec v1alpha1.Guard) *model.FlowPolicy {
	g := &model.FlowPolicy{Name: owner, FlowLog: r.flowLog(spec.FlowLog)}
	for i, rule := range spec.Firewall {
		r.Within(fmt.Sprintf("firewall[%d]", i), func() {
			next := model.Rule{Allow: Parse(r, "action", rule.Action, model.ParseAction), Match: r.match(rule.Match), Names: List(r, "names", rule.Names, model.ParseName)}
			next.Direction = cmp.Or(next.Direction, model.Inbound)
			g.Firewall = append(g.Firewall, next)
		})
	}
	if b := spec.Bandwidth; b != nil {
		g.Bandwidth.Limit = r.limit("bandwidth", b.Limit)
		for i, l := range b.Ranges {
			field := fmt.Sprintf("bandwidth.ranges[%d]", i)
			next := r.limit(field, l.Limit)
			next.CIDR = Parse(r, field+".cidr", string(l.CIDR), model.ParsePrefix)
			g.Bandwidth.Ranges = append(g.Bandwidth.Ranges, next)
		}
	}
	if g.IsZero() {
		return nil
	}
	return g
}

func (r *Reader) match(spec v1alpha1.Match) model.Match {
	m := model.Match{
		Direction: model.Direction(Word(spec.Direction)), SourcePorts: r.ports("sourcePorts", spec.SourcePorts), Ports: r.ports("ports", spec.Ports),
		Sources: List(r, "sources", spec.Sources, model.ParsePrefix), Destinations: List(r, "destinations", spec.Destinations, model.ParsePrefix),
	}
	if spec.Protocol != nil {
		m.Protocol = Parse(r, "protocol", spec.Protocol.String(), model.ParseIPProtocol)
	}
	return m
}

func (r *Reader) ports(field string, list []intstr.IntOrString) []model.PortRange {
	var texts []string
	for _, p := range list {
		texts = append(texts, p.String())
	}
	return List(r, field, texts, model.ParsePortRange)
}

func (r *Reader) limit(path string, spec v1alpha1.Limit) model.Limit {
	bits := func(field string, n *intstr.IntOrString) int64 {
		if n == nil {
			return 0
		}
		return Parse(r, path+"."+field, n.String(), model.ParseBits)
	}
	return model.Limit{Ingress: bits("ingress", spec.Ingress), Egress: bits("egress", spec.Egress), Burst: bits("burst", spec.Burst)}
}

func (r *Reader) flowLog(spec *v1alpha1.FlowLog) *model.FlowLog {
	if spec == nil || spec.Enabled != nil && !*spec.Enabled {
		return nil
	}
	wants := func(event string) bool {
		return len(spec.Events) == 0 || slices.ContainsFunc(spec.Events, func(e string) bool { return Word(e) == event })
	}
	filters := func(field string, specs []v1alpha1.Match) (list []model.Match) {
		for i, m := range specs {
			r.Within(fmt.Sprintf("flowLog.%s[%d]", field, i), func() { list = append(list, r.match(m)) })
		}
		return list
	}
	usual := model.DefaultFlowLog()
	return &model.FlowLog{
		Start: wants("start"), End: wants("end"), Include: filters("include", spec.Include), Exclude: filters("exclude", spec.Exclude),
		PerSecond: cmp.Or(int(spec.RateLimit.RecordsPerSecond), usual.PerSecond), Burst: cmp.Or(int(spec.RateLimit.Burst), usual.Burst),
	}
}
