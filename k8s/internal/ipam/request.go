package ipam

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/gateway"
)

// A Class says which Services are ours.
type Class struct {
	Name    string
	Default bool // also those that name no class
}

// Owns reports whether s is a LoadBalancer Service that passes the class check.
func (c Class) Owns(s *corev1.Service) bool {
	if class := s.Spec.LoadBalancerClass; class != nil {
		return *class == c.Name
	}
	return c.Default && s.Spec.Type == corev1.ServiceTypeLoadBalancer
}

// Marked reports whether a controller of ours has written to s.
func Marked(s *corev1.Service) bool {
	return slices.Contains(s.Finalizers, v1alpha1.Finalizer) || meta.FindStatusCondition(s.Status.Conditions, v1alpha1.ConditionServiceReady) != nil
}

// Holds reports whether the addresses that s shows are from a controller of ours.
func Holds(s *corev1.Service) bool {
	return granted(s, v1alpha1.ConditionForwarding) != "" && !overwritten(s)
}

// granted returns the message of a condition, or nothing.
func granted(s *corev1.Service, condition string) string {
	if c := meta.FindStatusCondition(s.Status.Conditions, condition); c != nil {
		return c.Message
	}
	return ""
}

const maxKey = 253

// A family indexes a pair.
type family int

const (
	ipv4 family = iota
	ipv6
)

func (f family) String() string { return [...]string{"IPv4", "IPv6"}[f] }

func familyOf(addr netip.Addr) family {
	if addr.Is4() {
		return ipv4
	}
	return ipv6
}

// A pair has an address, or none, in each family.
type pair [2]netip.Addr

func (p pair) list() []netip.Addr {
	return slices.DeleteFunc(p[:], func(a netip.Addr) bool { return !a.IsValid() })
}

// shown returns the addresses in the status of s.
func shown(s *corev1.Service) (addrs []netip.Addr) {
	for _, ingress := range s.Status.LoadBalancer.Ingress {
		if addr, err := netip.ParseAddr(ingress.IP); err == nil {
			addrs = append(addrs, addr.Unmap())
		}
	}
	return addrs
}

type port struct {
	number   int32
	protocol corev1.Protocol
}

func (p port) String() string { return fmt.Sprintf("%d/%s", p.number, p.protocol) }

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
	own, akos := annotation(s.Annotations, v1alpha1.AnnotationSharedVIP), annotation(s.Annotations, v1alpha1.AnnotationAKOSharedVIP)
	r := request{
		key: cmp.Or(own, akos), pool: strings.ToLower(annotation(s.Annotations, v1alpha1.AnnotationPool)),
		optional: s.Spec.IPFamilyPolicy != nil && *s.Spec.IPFamilyPolicy == corev1.IPFamilyPolicyPreferDualStack,
	}
	if akos != "" && akos != r.key {
		r.invalid = refuse(ReasonInvalid, "The annotations %s and %s name different keys. Remove one.", v1alpha1.AnnotationSharedVIP, v1alpha1.AnnotationAKOSharedVIP)
	} else if len(r.key) > maxKey {
		r.invalid = refuse(ReasonInvalid, "The shared-vip key is longer than %d bytes. Shorten it.", maxKey)
	}
	if r.invalid != nil {
		r.key = granted(s, v1alpha1.ConditionShared)
	}
	if g, labelled := gateway.NamedBy(s); labelled && !Holds(s) {
		r.gateway = ClaimantName(gateway.Kind, g.Namespace, g.Name)
		r.invalid = refuse(ReasonAttached, "It has the gateway labels, so it is reached through Gateway %s, if that allows it. For an address of its own, remove those.", g)
	}
	for _, f := range s.Spec.IPFamilies {
		r.families = append(r.families, map[corev1.IPFamily]family{corev1.IPv6Protocol: ipv6}[f])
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

func (r *request) pin(where, text string) {
	if text = strings.TrimSpace(text); text == "" || r.invalid != nil {
		return
	}
	addr, err := netip.ParseAddr(strings.Trim(text, "[]"))
	if prefix, notPrefix := netip.ParsePrefix(text); notPrefix == nil && prefix.IsSingleIP() {
		addr, err = prefix.Addr(), nil
	}
	addr = addr.Unmap()
	switch f := familyOf(addr); {
	case err != nil || addr.Zone() != "":
		r.invalid = refuse(ReasonInvalid, "%s has %.60q, which is not an address. Write one such as 192.0.2.10, without leading zeros.", where, text)
	case !slices.Contains(r.families, f):
		r.invalid = refuse(ReasonInvalid, "%s has %s, but spec.ipFamilies has no %s. Remove the address, or add the family.", where, addr, f)
	case r.pins[f].IsValid() && r.pins[f] != addr:
		r.invalid = refuse(ReasonInvalid, "Both %s and %s are pinned. Keep one address for each family.", r.pins[f], addr)
	default:
		r.pins[f] = addr
	}
}
