package ipam

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/gateway"
)

const maxKey = 253

// A request is what a Service asks for.
type request struct {
	key      string // of its shared VIP
	families []family
	optional bool // one of its families will do
	single   bool // and no more is wanted
	pins     pair
	pool     string
	ports    []port
	gateway  types.NamespacedName // as a Claimant, if it is reached through one
	invalid  *Refusal
}

func annotation(annotations map[string]string, name string) string {
	return strings.TrimSpace(annotations[name])
}

func readRequest(s *corev1.Service) request {
	var r request
	r.pool = strings.ToLower(annotation(s.Annotations, v1alpha1.AnnotationPool))
	r.optional = ptr.Deref(s.Spec.IPFamilyPolicy, "") == corev1.IPFamilyPolicyPreferDualStack
	r.key, r.invalid = readKey(s)
	if g, labelled := gateway.NamedBy(s); labelled && !Holds(s) {
		r.gateway = claimantName(gateway.Kind, g.Namespace, g.Name)
		r.invalid = refuse(ReasonAttached, "It has the gateway labels, so it is reached through Gateway %s, "+
			"if that allows it. For an address of its own, remove those.", g)
	}
	for _, f := range s.Spec.IPFamilies {
		if f == corev1.IPv6Protocol {
			r.families = append(r.families, ipv6)
		} else {
			r.families = append(r.families, ipv4)
		}
	}
	for _, p := range s.Spec.Ports {
		r.ports = append(r.ports, port{p.Port, p.Protocol})
	}
	r.pin("spec.loadBalancerIP", s.Spec.LoadBalancerIP)
	for text := range strings.SplitSeq(s.Annotations[v1alpha1.AnnotationAddresses], ",") {
		r.pin("The annotation "+v1alpha1.AnnotationAddresses, text)
	}
	return r
}

// readKey returns the Service's shared-vip key. With a refusal it returns the key that was last granted.
func readKey(s *corev1.Service) (string, *Refusal) {
	ako := annotation(s.Annotations, v1alpha1.AnnotationAKOSharedVIP)
	key := cmp.Or(annotation(s.Annotations, v1alpha1.AnnotationSharedVIP), ako)
	last := granted(s, v1alpha1.ConditionShared)
	switch {
	case ako != "" && ako != key:
		return last, refuse(ReasonInvalid, "The annotations %s and %s name different keys. Remove one.",
			v1alpha1.AnnotationSharedVIP, v1alpha1.AnnotationAKOSharedVIP)
	case len(key) > maxKey:
		return last, refuse(ReasonInvalid, "The shared-vip key is longer than %d bytes. Shorten it.", maxKey)
	}
	return key, nil
}

// pin adds an address to the request, or makes it invalid. Where begins a sentence on the text's place.
func (r *request) pin(where, text string) {
	text = strings.TrimSpace(text)
	if text == "" || r.invalid != nil {
		return
	}
	addr, err := model.ParseAddr(text)
	f := familyOf(addr)
	switch {
	case err != nil || addr.Zone() != "":
		r.invalid = refuse(ReasonInvalid,
			"%s has %.60q, which is not an address. Write one such as 192.0.2.10, without leading zeros.", where, text)
	case !slices.Contains(r.families, f):
		r.invalid = refuse(ReasonInvalid,
			"%s has %s, but spec.ipFamilies has no %s. Remove the address, or add the family.", where, addr, f)
	case r.pins[f].IsValid() && r.pins[f] != addr:
		r.invalid = refuse(ReasonInvalid, "Both %s and %s are pinned. Keep one address for each family.", r.pins[f], addr)
	default:
		r.pins[f] = addr
	}
}
