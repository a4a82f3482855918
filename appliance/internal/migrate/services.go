package migrate

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

// A service is one of type LoadBalancer.
type service struct {
	*object
	pins  []netip.Addr // that its annotations or its rule ask for
	added map[string]string
}

func (m *Import) readServices() {
	for _, o := range m.context("", "Service") {
		if !strings.EqualFold(o.spec("type").peek(), string(corev1.ServiceTypeLoadBalancer)) {
			continue
		}
		o.checkName("name", o.name, validation.IsDNS1123Label)
		o.checkName("namespace", o.namespace, validation.IsDNS1123Label)
		o.head("Service", o.namespace, o.name)
		m.services = append(m.services, &service{object: o, added: make(map[string]string)})
		if class := o.spec("loadBalancerClass"); class.peek() != v1alpha1.DefaultClass {
			class.lose("cannot be edited; give the chart this loadBalancerClass, or make the Service again without it")
		}
	}
}

// annotate leaves alone what the Service already says to Weir.
func (s *service) annotate(key, value string) {
	if value != "" && s.annotation(key).peek() == "" {
		s.added[key] = value
	}
}

func (s *service) given() (list []netip.Addr) {
	for _, ingress := range s.status("loadBalancer", "ingress").items() {
		list = append(list, ingress.at("ip").addrs()...)
	}
	return list
}

// addrs returns those that it has, or else those that it asks for.
func (s *service) addrs() []netip.Addr {
	if given := s.given(); len(given) > 0 {
		return given
	} else if len(s.pins) > 0 {
		return s.pins
	}
	return s.spec("loadBalancerIP").addrs()
}

// keepAddresses pins each Service's, so that it keeps them even if its old controller takes them from its status.
func (m *Import) keepAddresses() {
	for _, s := range m.services {
		addrs := s.addrs()
		list := strings.Join(texts[string](addrs), ",")
		if gateway := s.root.at("metadata", "labels", v1alpha1.LabelGatewayName); gateway.peek() == "" {
			s.annotate(v1alpha1.AnnotationAddresses, list)
		} else {
			gateway.note(fmt.Sprintf("the Service is reached through that Gateway, which is not imported; make it, with a listener for each port, and the addresses [%s]", list))
		}
		for _, addr := range addrs {
			if m.poolOf(addr) == nil {
				s.root.advise(fmt.Sprintf("no pool of the input has %s; Weir serves it once an AddressPool does", addr))
			}
		}
	}
}

type serviceManifest struct {
	metav1.TypeMeta
	metav1.ObjectMeta `json:"metadata"`
	Spec              *field `json:"spec"`
}

// manifest is the whole Service, since kubectl apply would remove what a part left out. The old annotations stay, for the way back.
func (s *service) manifest() *serviceManifest {
	annotations := make(map[string]string)
	for _, a := range s.root.at("metadata", "annotations").children {
		annotations[a.key] = a.scalar
	}
	maps.Copy(annotations, s.added)
	delete(annotations, corev1.LastAppliedConfigAnnotation)
	return &serviceManifest{
		metav1.TypeMeta{APIVersion: "v1", Kind: "Service"},
		metav1.ObjectMeta{Namespace: s.namespace, Name: s.name, Labels: s.labels(), Annotations: annotations}, s.spec(),
	}
}

// home is the namespace that kubectl would most likely give it.
func (o *object) home() string { return cmp.Or(o.namespace, metav1.NamespaceDefault) }
