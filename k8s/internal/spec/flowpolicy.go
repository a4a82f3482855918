package spec

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

// FlowPolicy reads a firewall, bandwidth limits and a flow log. It returns nil if there are none.
// Whether they make sense is for the model's validator to say.
func (r *Reader) FlowPolicy(owner string, spec v1alpha1.Guard) *model.FlowPolicy {
	p := &model.FlowPolicy{Name: owner, FlowLog: r.flowLog(spec.FlowLog)}
	for i, rule := range spec.Firewall {
		r.Within(fmt.Sprintf("firewall[%d]", i), func() { p.Firewall = append(p.Firewall, r.rule(rule)) })
	}
	if b := spec.Bandwidth; b != nil {
		p.Bandwidth.Limit = r.limit("bandwidth", b.Limit)
		for i, l := range b.Ranges {
			field := fmt.Sprintf("bandwidth.ranges[%d]", i)
			next := r.limit(field, l.Limit)
			next.CIDR = Parse(r, field+".cidr", string(l.CIDR), model.ParsePrefix)
			p.Bandwidth.Ranges = append(p.Bandwidth.Ranges, next)
		}
	}
	if p.IsZero() {
		return nil
	}
	return p
}

func (r *Reader) rule(spec v1alpha1.Rule) model.Rule {
	rule := model.Rule{
		Allow: Parse(r, "action", spec.Action, model.ParseAction),
		Match: r.match(spec.Match),
		Names: List(r, "names", spec.Names, model.ParseName),
	}
	rule.Direction = cmp.Or(rule.Direction, model.Inbound)
	return rule
}

func (r *Reader) match(spec v1alpha1.Match) model.Match {
	m := model.Match{
		Direction: model.Direction(Word(spec.Direction)), SourcePorts: r.ports("sourcePorts", spec.SourcePorts),
		Ports:        r.ports("ports", spec.Ports),
		Sources:      List(r, "sources", spec.Sources, model.ParsePrefix),
		Destinations: List(r, "destinations", spec.Destinations, model.ParsePrefix),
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
	return model.Limit{
		Ingress: bits("ingress", spec.Ingress),
		Egress:  bits("egress", spec.Egress),
		Burst:   bits("burst", spec.Burst),
	}
}

func (r *Reader) flowLog(spec *v1alpha1.FlowLog) *model.FlowLog {
	if spec == nil || !ptr.Deref(spec.Enabled, true) {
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
	defaults := model.DefaultFlowLog()
	return &model.FlowLog{
		Start: wants("start"), End: wants("end"), Include: filters("include", spec.Include),
		Exclude:   filters("exclude", spec.Exclude),
		PerSecond: cmp.Or(int(spec.RateLimit.RecordsPerSecond), defaults.PerSecond),
		Burst:     cmp.Or(int(spec.RateLimit.Burst), defaults.Burst),
	}
}
