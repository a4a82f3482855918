package elastic

import (
	"fmt"
	"iter"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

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

// So that the status fits in an object.
const maxPods = 8192

// A Problem says which part of an ElasticIP is not served, and what to do.
type Problem struct {
	Reason, Message string
}

// A Resolver is given the ElasticIPs from the oldest on, and gives each inside address to the first that asks for it.
type Resolver struct {
	Namespaces []corev1.Namespace
	Pods       map[string][]*corev1.Pod // by namespace

	targets map[netip.Addr]string
	sources map[netip.Prefix][]exit
}

type exit struct {
	name string
	model.Egress
}

// UsesPods reports whether rules, which may be nil, name or select any.
func UsesPods(rules *v1alpha1.ElasticRules) bool {
	selects := func(f v1alpha1.Forward) bool {
		return slices.ContainsFunc(f.Backends, func(b v1alpha1.Backend) bool { return b.Address == "" })
	}
	return rules != nil && (rules.Floating != nil && rules.Floating.Pod != nil || rules.Egress != nil && len(rules.Egress.Selectors) > 0 || slices.ContainsFunc(rules.Forwards, selects))
}

// Resolve needs rules that have passed Check.
func (r *Resolver) Resolve(name string, addr netip.Addr, rules *v1alpha1.ElasticRules) (inside v1alpha1.Inside, lack Problem) {
	if r.targets == nil {
		r.targets, r.sources = make(map[netip.Addr]string), make(map[netip.Prefix][]exit)
	}
	if rules.Floating != nil {
		inside.Target, lack = r.float(name, addr, rules.Floating)
	}
	if rules.Egress != nil {
		inside.Sources, lack = r.letOut(name, addr, rules.Egress)
	}
	for i, f := range rules.Forwards {
		for k, b := range f.Backends {
			for podAddr, pod := range r.selected(b.Pods, addr) {
				ready := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue })
				inside.Pods = append(inside.Pods, v1alpha1.SelectedPod{Forward: int32(i), Backend: int32(k), Address: podAddr.String(), Ready: ready, Terminating: pod.DeletionTimestamp != nil})
			}
		}
	}
	if len(inside.Pods) > maxPods || len(inside.Sources) > model.MaxEgressSources {
		inside.Pods, inside.Sources = inside.Pods[:min(len(inside.Pods), maxPods)], inside.Sources[:min(len(inside.Sources), model.MaxEgressSources)]
		lack = Problem{ReasonTooMany, fmt.Sprintf("Only %d pods are backends, counted once for each forward, and %d are sources. Narrow the selectors.", maxPods, model.MaxEgressSources)}
	}
	return inside, lack
}

func (r *Resolver) float(name string, addr netip.Addr, f *v1alpha1.Floating) (string, Problem) {
	target := f.Target.Addr()
	if f.Pod != nil {
		pods := r.Pods[spec.Word(f.Pod.Namespace)]
		if i := slices.IndexFunc(pods, func(p *corev1.Pod) bool { return p.Name == spec.Word(f.Pod.Name) }); i >= 0 {
			target = addrOf(pods[i], addr)
		}
	}
	if !target.IsValid() {
		return "", Problem{ReasonNoPod, fmt.Sprintf("No pod %s/%s runs with an address of its own in the family of %s. The address floats to it once one does.", f.Pod.Namespace, f.Pod.Name, addr)}
	}
	if older := r.targets[target]; older != "" {
		return "", Problem{ReasonConflict, fmt.Sprintf("The older ElasticIP %s floats to %s, which can have only one floating address. Change or delete one of the two.", older, target)}
	}
	r.targets[target] = name
	return target.String(), Problem{}
}

func (r *Resolver) letOut(name string, addr netip.Addr, x *v1alpha1.Egress) (kept []string, lack Problem) {
	var valid spec.Reader
	own := exit{name, model.Egress{Destinations: spec.List(&valid, "", x.DestinationCIDRs, model.ParsePrefix)}}
	sources := spec.List(&valid, "", x.SourceCIDRs, model.ParsePrefix)
	for _, s := range x.Selectors {
		for podAddr := range r.selected(s, addr) {
			sources = append(sources, netip.PrefixFrom(podAddr, podAddr.BitLen()))
		}
	}
	slices.SortFunc(sources, netip.Prefix.Compare)
	for _, source := range slices.Compact(sources) {
		if i := slices.IndexFunc(r.sources[source], func(older exit) bool { return older.Overlaps(own.Egress) }); i >= 0 {
			lack = Problem{ReasonConflict, fmt.Sprintf("%s leaves from the older ElasticIP %s, and so not from this one. Narrow one, or give them different destinationCIDRs.", source, r.sources[source][i].name)}
			continue
		}
		kept, r.sources[source] = append(kept, source.String()), append(r.sources[source], own)
	}
	return kept, lack
}

// readSelector returns the selectors of namespaces and of pods.
func readSelector(r *spec.Reader, s v1alpha1.Pods) (namespaces, pods labels.Selector) {
	parse := func(field string, s *metav1.LabelSelector) labels.Selector {
		selector, err := metav1.LabelSelectorAsSelector(s)
		if err != nil {
			r.Add(field, err.Error())
			return labels.Nothing()
		} else if s == nil {
			return labels.Everything()
		}
		return selector
	}
	if s.Namespace == "" && s.NamespaceSelector == nil {
		r.Add("namespace", "is required, or else namespaceSelector; write namespaceSelector: {} for all")
		return labels.Nothing(), labels.Nothing()
	}
	return parse("namespaceSelector", s.NamespaceSelector), parse("podSelector", s.PodSelector)
}

// selected yields the pods that have an address in the family of like.
func (r *Resolver) selected(s v1alpha1.Pods, like netip.Addr) iter.Seq2[netip.Addr, *corev1.Pod] {
	namespaces, selector := readSelector(new(spec.Reader), s)
	return func(yield func(netip.Addr, *corev1.Pod) bool) {
		for i := range r.Namespaces {
			n := &r.Namespaces[i]
			if s.Namespace != "" && spec.Word(s.Namespace) != n.Name || !namespaces.Matches(labels.Set(n.Labels)) {
				continue
			}
			for _, pod := range r.Pods[n.Name] {
				if addr := addrOf(pod, like); addr.IsValid() && selector.Matches(labels.Set(pod.Labels)) && !yield(addr, pod) {
					return
				}
			}
		}
	}
}

// addrOf returns none for a pod that has its node's address, or has finished and so may have passed its own on.
func addrOf(pod *corev1.Pod, like netip.Addr) netip.Addr {
	if pod.Spec.HostNetwork || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		return netip.Addr{}
	}
	for _, ip := range pod.Status.PodIPs {
		if addr := v1alpha1.IP(ip.IP).Addr(); model.Routable(addr) && addr.Is4() == like.Is4() {
			return addr
		}
	}
	return netip.Addr{}
}

// Trim leaves of a pod what a Resolver reads.
func Trim(pod *corev1.Pod) {
	conditions := slices.DeleteFunc(slices.Clone(pod.Status.Conditions), func(c corev1.PodCondition) bool { return c.Type != corev1.PodReady })
	pod.Annotations, pod.ManagedFields, pod.OwnerReferences, pod.Spec = nil, nil, nil, corev1.PodSpec{HostNetwork: pod.Spec.HostNetwork}
	pod.Status = corev1.PodStatus{Phase: pod.Status.Phase, PodIPs: pod.Status.PodIPs, Conditions: slices.Clone(conditions)}
}
