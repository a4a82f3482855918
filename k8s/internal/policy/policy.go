// Package policy says which ServicePolicy applies to a Service, and what it asks
// for. The controller and the appliances both judge by it, and so agree.
package policy

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/spec"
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
	return slices.MinFunc(policies, spec.Older)
}

// Settings is what a valid policy asks for. The zero Settings asks for nothing.
type Settings struct {
	Method      Method
	Balancing   Balancing
	HealthCheck *model.HealthCheck // its Type is empty if the policy names none
	RateLimit   *model.RateLimit
	Route       model.RouteOptions
	Guard       *model.FlowPolicy
	// FirewallInvalid says that the policy is invalid, and has a firewall which cannot be read.
	FirewallInvalid bool
	weights         v1alpha1.Weights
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
		r spec.Reader
		s Settings
	)
	var err error
	if s.Method, err = ParseMethod(p.Spec.Mode, p.Spec.Backends); err != nil {
		r = append(r, err.Error())
	}
	s.Balancing = balancing(&r, p.Spec)
	if h := p.Spec.HealthCheck; h != nil {
		s.HealthCheck = r.HealthCheck(h, timing)
	}
	if l := p.Spec.RateLimit; l != nil {
		s.RateLimit = &model.RateLimit{PerSecond: int(l.PerSourcePacketsPerSecond), Burst: int(l.Burst)}
		r.AddAll(s.RateLimit.Validate())
	}
	if p.Spec.Weights != nil {
		s.weights = *p.Spec.Weights
		checkWeights(&r, s)
	}
	if p.Spec.BGP != nil {
		s.Route = route(&r, p.Spec.BGP, allowed)
	}
	if s.Guard = guard(&r, p, p.Spec.Guard, s.Method.Mode()); len(r) > 0 {
		return fence(p, s), r.Err()
	}
	return s, nil
}

func guard(r *spec.Reader, p *v1alpha1.ServicePolicy, blocks v1alpha1.Guard, mode model.Mode) *model.FlowPolicy {
	before := len(*r)
	g := r.Guard(Target(p).String(), blocks)
	if g != nil && len(*r) == before {
		r.AddAll(g.Validate(mode))
	}
	return g
}

// fence is what is left of an invalid policy: a typo in it must neither send the route to all peers, nor let all clients in.
func fence(p *v1alpha1.ServicePolicy, s Settings) Settings {
	var r spec.Reader
	left := Settings{Route: model.RouteOptions{Peers: s.Route.Peers}, Guard: guard(&r, p, v1alpha1.Guard{Firewall: p.Spec.Firewall}, "")}
	if len(r) > 0 {
		left.Guard, left.FirewallInvalid = nil, true
	}
	return left
}

func checkWeights(r *spec.Reader, s Settings) {
	check := func(field string, w int) {
		if w < 1 || w > model.MaxWeight {
			r.Add("weights."+field, fmt.Sprintf("%d is outside 1-%d", w, model.MaxWeight))
		}
	}
	check("default", s.Weight(""))
	for node, w := range s.weights.Nodes {
		check(fmt.Sprintf("nodes[%q]", node), int(w))
	}
}
