// Package policy says which ServicePolicy applies to a Service, and what it asks
// for. The controller and the appliances both judge by it, and so agree.
package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

// A policy is a tenant's. It must neither make the appliance a source of floods, nor tie up its sockets.
const (
	minInterval = time.Second
	maxTimeout  = 10 * time.Second
)

// Target returns the Service that p is for.
func Target(p *v1alpha1.ServicePolicy) types.NamespacedName {
	return types.NamespacedName{Namespace: p.Namespace, Name: p.Spec.TargetRef.Name}
}

// Winner returns the one that counts among the policies of one Service, valid or not; or nil.
func Winner(policies []*v1alpha1.ServicePolicy) *v1alpha1.ServicePolicy {
	if len(policies) == 0 {
		return nil
	}
	return slices.MinFunc(policies, func(a, b *v1alpha1.ServicePolicy) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
}

// Settings is what a valid policy asks for. The zero Settings asks for nothing.
type Settings struct {
	Way         Way
	Balancing   Balancing
	HealthCheck *model.HealthCheck // its Type is empty if the policy names none
	RateLimit   *model.RateLimit
	Route       model.RouteOptions
	weights     v1alpha1.Weights
}

// Weight returns that of an endpoint on the named node.
func (s Settings) Weight(node string) int {
	return int(cmp.Or(s.weights.Nodes[node], s.weights.Default, 1))
}

// Read returns all that p asks for, or else why not, and only its fence.
// P may be nil. Timing fills what its probe leaves out.
func Read(p *v1alpha1.ServicePolicy, timing model.Timing, allowed Allowed) (Settings, error) {
	if p == nil {
		return Settings{}, nil
	}
	var (
		r reader
		s Settings
	)
	var err error
	if s.Way, err = ParseWay(p.Spec.Mode, p.Spec.Backends); err != nil {
		r = append(r, "spec."+err.Error())
	}
	s.Balancing = r.balancing(p.Spec)
	if h := p.Spec.HealthCheck; h != nil {
		s.HealthCheck = r.healthCheck(h, timing)
	}
	if l := p.Spec.RateLimit; l != nil {
		s.RateLimit = &model.RateLimit{PerSecond: int(l.PerSourcePacketsPerSecond), Burst: int(l.Burst)}
		r.addAll(s.RateLimit.Validate())
	}
	if p.Spec.Weights != nil {
		s.weights = *p.Spec.Weights
		r.weights(s)
	}
	if p.Spec.BGP != nil {
		s.Route = r.route(p.Spec.BGP, allowed)
	}
	if len(r) > 0 {
		slices.Sort(r)
		return Settings{Route: fence(s.Route)}, fmt.Errorf("%.800s", strings.Join(r, ". "))
	}
	return s, nil
}

func word(s string) string { return strings.ToLower(strings.TrimSpace(s)) }

// A reader collects problems.
type reader []string

func (r *reader) add(field, message string) { *r = append(*r, "spec."+field+": "+message) }

func (r *reader) addAll(problems []model.Problem) {
	for _, p := range problems {
		r.add(p.Field, p.Message)
	}
}

func (r *reader) healthCheck(spec *v1alpha1.HealthCheck, timing model.Timing) *model.HealthCheck {
	h := &model.HealthCheck{
		Type: model.ProbeType(word(spec.Type)), Port: uint16(spec.Port), Path: strings.TrimSpace(spec.Path), Host: strings.TrimSpace(spec.Host),
		Service: strings.TrimSpace(spec.Service), Send: r.payload("send", spec.Send), Expect: r.payload("expect", spec.Expect),
		Timing: model.Timing{
			Interval:         r.duration("healthCheck.interval", spec.Interval, timing.Interval, minInterval, time.Hour),
			Timeout:          r.duration("healthCheck.timeout", spec.Timeout, timing.Timeout, time.Millisecond, maxTimeout),
			FailThreshold:    cmp.Or(int(spec.FailThreshold), timing.FailThreshold),
			SuccessThreshold: cmp.Or(int(spec.SuccessThreshold), timing.SuccessThreshold),
		},
	}
	if spec.ExpectStatus != nil {
		var err error
		if h.ExpectStatus, err = model.ParseStatusRange(spec.ExpectStatus.String()); err != nil {
			r.add("healthCheck.expectStatus", fmt.Sprintf("%q %v", spec.ExpectStatus, err))
		}
	}
	if h.Type == model.ProbeNone && *spec != (v1alpha1.HealthCheck{Type: spec.Type}) {
		r.add("healthCheck.type", "is none, so the other fields have no use; remove them")
	} else {
		r.addAll(h.WithDefaults(model.TCP).Validate())
	}
	return h
}

func (r *reader) payload(field, text string) string {
	bytes, err := model.ParsePayload(text)
	if err != nil {
		r.add("healthCheck."+field, fmt.Sprintf("%.60q %v", text, err))
	}
	return bytes
}

func (r *reader) duration(field, text string, otherwise, least, most time.Duration) time.Duration {
	if text == "" {
		return otherwise
	}
	d, err := model.ParseDuration(text)
	if err == nil && (d < least || d > most) {
		err = fmt.Errorf("is outside %v-%v", least, most)
	}
	if err != nil {
		r.add(field, fmt.Sprintf("%q %v", text, err))
		return otherwise
	}
	return d
}

func (r *reader) weights(s Settings) {
	check := func(field string, w int) {
		if w < 1 || w > model.MaxWeight {
			r.add("weights."+field, fmt.Sprintf("%d is outside 1-%d", w, model.MaxWeight))
		}
	}
	check("default", s.Weight(""))
	for node, w := range s.weights.Nodes {
		check(fmt.Sprintf("nodes[%q]", node), int(w))
	}
}
