package elastic

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/spec"
)

// The reasons why an ElasticIP is served only in part.
const (
	ReasonConflict = "Conflict"
	ReasonNoPod    = "PodNotFound"
	ReasonTooMany  = "TooManyPods"
)

// A status lists at most so many pods, so that the object stays within the API server's limit.
const maxPods = 8192

// A Problem says which part of an ElasticIP is not served, and what to do.
type Problem struct {
	Reason, Message string
}

func problemf(reason, format string, args ...any) Problem {
	return Problem{reason, fmt.Sprintf(format, args...)}
}

// A Resolver is given the ElasticIPs from the oldest on, and gives each inside address to the first that asks for it.
type Resolver struct {
	namespaces []corev1.Namespace
	pods       map[string][]*corev1.Pod // by namespace

	targets map[netip.Addr]string // the ElasticIP that floats to each
	sources map[netip.Prefix][]egressRule
}

type egressRule struct {
	owner string
	model.Egress
}

// NewResolver sorts namespaces and pods by name, so that a status does not change with their order.
func NewResolver(namespaces []corev1.Namespace, pods []corev1.Pod) *Resolver {
	r := &Resolver{
		namespaces: namespaces,
		pods:       make(map[string][]*corev1.Pod),
		targets:    make(map[netip.Addr]string),
		sources:    make(map[netip.Prefix][]egressRule),
	}
	slices.SortFunc(r.namespaces, func(a, b corev1.Namespace) int { return cmp.Compare(a.Name, b.Name) })
	for i := range pods {
		pod := &pods[i]
		r.pods[pod.Namespace] = append(r.pods[pod.Namespace], pod)
	}
	for _, list := range r.pods {
		slices.SortFunc(list, func(a, b *corev1.Pod) int { return cmp.Compare(a.Name, b.Name) })
	}
	return r
}

// UsesPods reports whether rules, which may be nil, name or select any pod.
func UsesPods(rules *v1alpha1.ElasticRules) bool {
	if rules == nil {
		return false
	}
	floatsToPod := rules.Floating != nil && rules.Floating.Pod != nil
	selectsSources := rules.Egress != nil && len(rules.Egress.Selectors) > 0
	selectsBackends := slices.ContainsFunc(rules.Forwards, func(f v1alpha1.Forward) bool {
		return slices.ContainsFunc(f.Backends, func(b v1alpha1.Backend) bool { return b.Address == "" })
	})
	return floatsToPod || selectsSources || selectsBackends
}

// Resolve finds the inside addresses of one ElasticIP, whose rules must have passed Check.
func (r *Resolver) Resolve(
	name string, addr netip.Addr, rules *v1alpha1.ElasticRules,
) (inside v1alpha1.Inside, problem Problem) {
	if rules.Floating != nil {
		inside.Target, problem = r.floatingTarget(name, addr, rules.Floating)
	}
	if rules.Egress != nil {
		inside.Sources, problem = r.egressSources(name, addr, rules.Egress)
	}
	inside.Pods = r.backendPods(addr, rules.Forwards)
	if len(inside.Pods) > maxPods || len(inside.Sources) > model.MaxEgressSources {
		inside.Pods = inside.Pods[:min(len(inside.Pods), maxPods)]
		inside.Sources = inside.Sources[:min(len(inside.Sources), model.MaxEgressSources)]
		problem = problemf(ReasonTooMany,
			"Only %d pods are backends, counted once for each forward, and %d are sources. Narrow the selectors.",
			maxPods, model.MaxEgressSources)
	}
	return inside, problem
}

func (r *Resolver) backendPods(addr netip.Addr, forwards []v1alpha1.Forward) (pods []v1alpha1.SelectedPod) {
	for i, f := range forwards {
		for k, b := range f.Backends {
			for podAddr, pod := range r.selected(b.Pods, addr) {
				pods = append(pods, v1alpha1.SelectedPod{
					Forward:     int32(i),
					Backend:     int32(k),
					Address:     podAddr.String(),
					Ready:       isReady(pod),
					Terminating: pod.DeletionTimestamp != nil,
				})
			}
		}
	}
	return pods
}

func (r *Resolver) floatingTarget(name string, addr netip.Addr, f *v1alpha1.Floating) (string, Problem) {
	target := f.Target.Addr()
	if f.Pod != nil {
		pods := r.pods[spec.Word(f.Pod.Namespace)]
		if i := slices.IndexFunc(pods, func(p *corev1.Pod) bool { return p.Name == spec.Word(f.Pod.Name) }); i >= 0 {
			target = addrOf(pods[i], addr)
		}
	}
	if !target.IsValid() {
		return "", problemf(ReasonNoPod,
			"No pod %s/%s runs with an address of its own in the family of %s. The address floats to it once one does.",
			f.Pod.Namespace, f.Pod.Name, addr)
	}
	if older := r.targets[target]; older != "" {
		return "", problemf(ReasonConflict, "The older ElasticIP %s floats to %s, "+
			"which can have only one floating address. Change or delete one of the two.", older, target)
	}
	r.targets[target] = name
	return target.String(), Problem{}
}

func (r *Resolver) egressSources(name string, addr netip.Addr, x *v1alpha1.Egress) (kept []string, problem Problem) {
	var checked spec.Reader // Check has already found any mistake
	own := egressRule{name, model.Egress{Destinations: spec.List(&checked, "", x.DestinationCIDRs, model.ParsePrefix)}}
	sources := spec.List(&checked, "", x.SourceCIDRs, model.ParsePrefix)
	for _, s := range x.Selectors {
		for podAddr := range r.selected(s, addr) {
			sources = append(sources, netip.PrefixFrom(podAddr, podAddr.BitLen()))
		}
	}
	slices.SortFunc(sources, netip.Prefix.Compare)
	for _, source := range slices.Compact(sources) {
		older := r.sources[source]
		if i := slices.IndexFunc(older, func(rule egressRule) bool { return rule.Overlaps(own.Egress) }); i >= 0 {
			problem = problemf(ReasonConflict, "%s leaves from the older ElasticIP %s, and so not from this one. "+
				"Narrow one, or give them different destinationCIDRs.", source, older[i].owner)
			continue
		}
		kept = append(kept, source.String())
		r.sources[source] = append(older, own)
	}
	return kept, problem
}
