package ipam

import (
	"maps"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

// A Claimant is an object of another kind that holds addresses. The Ledger treats it as a Service without ports.
type Claimant struct {
	Kind string
	metav1.Object

	Pool         string
	Reservations string // names ElasticIPs, as the annotation does
	Pins         []string
	Families     []string
	Optional     bool // one of the Families will do
	Single       bool // and no more is wanted
	// Borrowers lists the namespaces whose Services may have its address too.
	Borrowers []string

	Frozen  bool // it keeps what it has, and gets no more
	Foreign bool // it is another controller's, and must give up what is ours

	// These are from its status.
	Shown      []string
	Held       bool // those addresses are from a controller of ours
	Conditions []metav1.Condition
}

// claimantName returns a name that no Service can have.
func claimantName(kind, namespace, name string) types.NamespacedName {
	if namespace == "" {
		return types.NamespacedName{Namespace: kind, Name: name}
	}
	return types.NamespacedName{Namespace: namespace, Name: kind + "/" + name}
}

const elasticKind = "ElasticIP"

// KindOf splits a name in the Ledger into the kind of its object, and the name that the object has.
func KindOf(name types.NamespacedName) (kind, own string) {
	if name.Namespace == elasticKind {
		return elasticKind, name.Name
	}
	if kind, own, found := strings.Cut(name.Name, "/"); found {
		return kind, own
	}
	return "Service", name.Name
}

// ObjectKey returns the API server's name for the object that the Ledger knows by a name.
func ObjectKey(name types.NamespacedName) types.NamespacedName {
	kind, own := KindOf(name)
	if kind == elasticKind {
		return types.NamespacedName{Name: own}
	}
	return types.NamespacedName{Namespace: name.Namespace, Name: own}
}

func (e *entry) elastic() bool { return e.name.Namespace == elasticKind }

// Name returns the name by which the Ledger knows the Claimant.
func (c Claimant) Name() types.NamespacedName {
	return claimantName(c.Kind, c.GetNamespace(), c.GetName())
}

// service returns the Service that stands for the Claimant.
func (c Claimant) service(class Class) *corev1.Service {
	s := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:         c.Name().Namespace,
			Name:              c.Name().Name,
			UID:               c.GetUID(),
			CreationTimestamp: c.GetCreationTimestamp(),
			DeletionTimestamp: c.GetDeletionTimestamp(),
			Annotations: map[string]string{
				v1alpha1.AnnotationPool:      c.Pool,
				v1alpha1.AnnotationAddresses: strings.Join(c.Pins, ","),
				v1alpha1.AnnotationElasticIP: c.Reservations,
			},
		},
		Spec:   corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer, LoadBalancerClass: &class.Name},
		Status: corev1.ServiceStatus{Conditions: slices.Clone(c.Conditions)},
	}
	if c.Held {
		meta.SetStatusCondition(&s.Status.Conditions,
			metav1.Condition{Type: v1alpha1.ConditionForwarding, Message: c.Kind})
	}
	if c.Foreign {
		s.DeletionTimestamp = new(metav1.Time)
	}
	if c.Optional {
		s.Spec.IPFamilyPolicy = new(corev1.IPFamilyPolicyPreferDualStack)
	}
	for _, f := range c.Families {
		s.Spec.IPFamilies = append(s.Spec.IPFamilies, corev1.IPFamily(f))
	}
	for _, addr := range c.Shown {
		s.Status.LoadBalancer.Ingress = append(s.Status.LoadBalancer.Ingress, corev1.LoadBalancerIngress{IP: addr})
	}
	return s
}

// PlanClaimant is Plan for a Claimant. For one that has no namespace, pass an empty one.
func (l *Ledger) PlanClaimant(c Claimant, namespace *metav1.ObjectMeta) Plan {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := c.service(l.class)
	r := readRequest(s)
	r.single = c.Single
	if c.Single && !r.pins.empty() {
		r.families = []family{familyOf(r.pins.list()[0])}
	}
	if c.Frozen {
		r.invalid = refuse(ReasonInvalid, "It is not accepted.")
	}
	e := l.entry(s)
	if !slices.Equal(e.borrowers, c.Borrowers) {
		e.borrowers = c.Borrowers
		l.requeue(maps.Keys(l.waiting))
	}
	return l.plan(s, namespace, r)
}

// Grant returns a Claimant's addresses, and why those are not all that it asks for. It adds to conditions what must be
// stored with them.
func (p Plan) Grant(conditions *[]metav1.Condition, generation int64) ([]netip.Addr, *Refusal) {
	p.setGranted(conditions, v1alpha1.ConditionPool, p.pool, generation)
	v1alpha1.SetProbing(conditions, p.probing, generation)
	return p.addrs, p.refusal
}

// Claimants lists the names of one kind.
func (l *Ledger) Claimants(kind string) (names []types.NamespacedName) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for name := range l.entries {
		if its, _ := KindOf(name); its == kind {
			names = append(names, name)
		}
	}
	return names
}
