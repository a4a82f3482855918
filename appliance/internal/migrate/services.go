package migrate

import (
	"fmt"
	"maps"
	"net/netip"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/weir-lb/weir/appliance/internal/manifest"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

// A service is one of type LoadBalancer.
type service struct {
	*manifest.Object
	requested []netip.Addr      // by its annotations, or by its L4Rule
	added     map[string]string // annotations for Weir
}

func (m *Import) readServices() {
	for _, o := range m.List("", "Service") {
		if !strings.EqualFold(o.Spec("type").Peek(), string(corev1.ServiceTypeLoadBalancer)) {
			continue
		}
		o.CheckName("name", o.Name, validation.IsDNS1123Label)
		o.CheckName("namespace", o.Namespace, validation.IsDNS1123Label)
		m.newManifest(o, "Service", o.Namespace, o.Name) // only to refuse one that is listed twice
		m.services = append(m.services, &service{Object: o, added: make(map[string]string)})
		if class := o.Spec("loadBalancerClass"); class.Peek() != v1alpha1.DefaultClass {
			class.LoseIfSet("cannot be edited; give the chart this loadBalancerClass, or make the Service again without it")
		}
	}
}

// annotate adds an annotation, unless the Service already has it.
func (s *service) annotate(key, value string) {
	if value != "" && s.Annotation(key).Peek() == "" {
		s.added[key] = value
	}
}

// assigned returns the addresses in the Service's status.
func (s *service) assigned() (list []netip.Addr) {
	for _, ingress := range s.Status("loadBalancer", "ingress").Items() {
		list = append(list, ingress.At("ip").Addrs()...)
	}
	return list
}

// addrs returns the addresses that the Service has, or else those that it asks for.
func (s *service) addrs() []netip.Addr {
	if assigned := s.assigned(); len(assigned) > 0 {
		return assigned
	}
	if len(s.requested) > 0 {
		return s.requested
	}
	return s.Spec("loadBalancerIP").Addrs()
}

// namespaces returns the Service's Namespace, as often as the input has it.
func (s *service) namespaces() []*manifest.Object {
	return filter(s.List("", "Namespace"), func(o *manifest.Object) bool { return o.Name == s.EffectiveNamespace() })
}

// pinAddresses annotates each Service with its addresses, so that it keeps them even if its old controller removes them
// from its status.
func (m *Import) pinAddresses() {
	for _, s := range m.services {
		addrs := s.addrs()
		list := strings.Join(texts[string](addrs), ",")
		if gateway := s.Root.At("metadata", "labels", v1alpha1.LabelGatewayName); gateway.Peek() == "" {
			s.annotate(v1alpha1.AnnotationAddresses, list)
		} else {
			gateway.Lose("the Service is reached through that Gateway, which is not imported; " +
				"make it, with a listener for each port, and the addresses [" + list + "]")
		}
		for _, addr := range addrs {
			if !m.inSomePool(addr) {
				s.Root.Advise(fmt.Sprintf("no pool of the input has %s; Weir serves it once an AddressPool does", addr))
			}
		}
	}
}

type serviceManifest struct {
	metav1.TypeMeta
	metav1.ObjectMeta `json:"metadata"`
	Spec              *manifest.Field `json:"spec"`
}

// manifest is the whole Service, since kubectl apply would remove whatever it left out. The old annotations stay, so
// that the move can be undone.
func (s *service) manifest() *serviceManifest {
	annotations := make(map[string]string)
	for _, a := range s.Annotations() {
		annotations[a.Key] = a.Scalar
	}
	maps.Copy(annotations, s.added)
	delete(annotations, corev1.LastAppliedConfigAnnotation)
	return &serviceManifest{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Service"},
		ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: s.Name, Labels: s.Labels(), Annotations: annotations},
		Spec:       s.Spec(),
	}
}
