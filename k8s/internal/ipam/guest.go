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

	Pool, Reservations string
	Pins               []string
	Families           []string
	// Optional says that one of the Families will do, and Single that no more is wanted.
	Optional, Single bool
	// Borrowers lists the namespaces whose Services may have its address too.
	Borrowers []string

	// Frozen has it keep what it has, and get no more. Foreign says that it is another's, and must give up what is ours.
	Frozen, Foreign bool

	// These are from its status. Held says that the addresses are from a controller of ours.
	Held       bool
	Shown      []string
	Conditions []metav1.Condition
}

// ClaimantName returns one that no Service can have.
func ClaimantName(kind, namespace, name string) types.NamespacedName {
	if namespace == "" {
		return types.NamespacedName{Namespace: kind, Name: name}
	}
	return types.NamespacedName{Namespace: namespace, Name: kind + "/" + name}
}

const elasticKind = "ElasticIP"

// KindOf returns that of the object with a name, and its own name.
func KindOf(name types.NamespacedName) (kind, own string) {
	if name.Namespace == elasticKind {
		return elasticKind, name.Name
	} else if kind, own, found := strings.Cut(name.Name, "/"); found {
		return kind, own
	}
	return "Service", name.Name
}

func (e *entry) elastic() bool { return e.name.Namespace == elasticKind }

// lends reports whether one of the two is a reservation that the other may have.
func (e *entry) lends(other *entry) bool {
	return slices.Contains(e.borrowers, other.name.Namespace) || slices.Contains(other.borrowers, e.name.Namespace)
}

// Name returns the one by which the Ledger knows it.
func (g Claimant) Name() types.NamespacedName {
	return ClaimantName(g.Kind, g.GetNamespace(), g.GetName())
}

func (g Claimant) service(class Class) *corev1.Service {
	s := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: g.Name().Namespace, Name: g.Name().Name, UID: g.GetUID(), CreationTimestamp: g.GetCreationTimestamp(), DeletionTimestamp: g.GetDeletionTimestamp(),
			Annotations: map[string]string{v1alpha1.AnnotationPool: g.Pool, v1alpha1.AnnotationAddresses: strings.Join(g.Pins, ","), v1alpha1.AnnotationElasticIP: g.Reservations},
		},
		Spec:   corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer, LoadBalancerClass: &class.Name},
		Status: corev1.ServiceStatus{Conditions: slices.Clone(g.Conditions)},
	}
	if g.Held {
		meta.SetStatusCondition(&s.Status.Conditions, metav1.Condition{Type: v1alpha1.ConditionForwarding, Message: g.Kind})
	}
	if g.Foreign {
		s.DeletionTimestamp = new(metav1.Time)
	}
	if g.Optional {
		s.Spec.IPFamilyPolicy = new(corev1.IPFamilyPolicyPreferDualStack)
	}
	for _, f := range g.Families {
		s.Spec.IPFamilies = append(s.Spec.IPFamilies, corev1.IPFamily(f))
	}
	for _, addr := range g.Shown {
		s.Status.LoadBalancer.Ingress = append(s.Status.LoadBalancer.Ingress, corev1.LoadBalancerIngress{IP: addr})
	}
	return s
}

// PlanClaimant is Plan. A Claimant that has no namespace takes an empty one.
func (l *Ledger) PlanClaimant(g Claimant, namespace *metav1.ObjectMeta) Plan {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := g.service(l.class)
	r := readRequest(s)
	if r.single = g.Single; g.Single && r.pins != (pair{}) {
		r.families = []family{familyOf(r.pins.list()[0])}
	}
	if g.Frozen {
		r.invalid = refuse(ReasonInvalid, "It is not accepted.")
	}
	if e := l.entry(s); !slices.Equal(e.borrowers, g.Borrowers) {
		e.borrowers = g.Borrowers
		l.rouseAll(maps.Keys(l.waiting))
	}
	return l.plan(s, namespace, r)
}

// Grant returns a Claimant's addresses, and why those are not all that it asks for. It adds to conditions what must be stored with them.
func (p Plan) Grant(conditions *[]metav1.Condition, generation int64) ([]netip.Addr, *Refusal) {
	if p.pool == "" || len(p.addrs) == 0 {
		meta.RemoveStatusCondition(conditions, v1alpha1.ConditionPool)
	} else {
		meta.SetStatusCondition(conditions, metav1.Condition{Type: v1alpha1.ConditionPool, Status: metav1.ConditionTrue, Reason: "Granted", Message: p.pool, ObservedGeneration: generation})
	}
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

// Borrower returns the name of the oldest object that has an ElasticIP's address too, or nothing.
func (l *Ledger) Borrower(addr netip.Addr) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	if e := l.user(nil, addr, func(e *entry) bool { return !e.elastic() && (e.has(addr) || slices.Contains(e.showing, addr)) }); e != nil {
		kind, own := KindOf(e.name)
		return kind + " " + e.name.Namespace + "/" + own
	}
	return ""
}

// borrow pins the addresses of the reservations that a Service names.
func (p *planner) borrow() {
	for name := range strings.SplitSeq(strings.ToLower(p.service.Annotations[v1alpha1.AnnotationElasticIP]), ",") {
		if name = strings.TrimSpace(name); name == "" || p.invalid != nil {
			continue
		}
		p.waiting[p.e] = true // for a change of that object, which may move its address
		lender := p.entries[ClaimantName(elasticKind, "", name)]
		if lender == nil || lender.addrs == (pair{}) || !lender.lends(p.e) && !p.e.has(lender.addrs.list()[0]) {
			p.invalid = refuse(ReasonNotReserved, "There is no ElasticIP %.60q that has an address, has no rules, and lists namespace %s. Have that mended, or remove the annotation %s.", name, p.e.name.Namespace, v1alpha1.AnnotationElasticIP)
		} else {
			p.pin("ElasticIP "+name, lender.addrs.list()[0].String())
		}
	}
}

// borrows reports whether addr is a reservation for the Service's namespace.
func (p *planner) borrows(addr netip.Addr) bool {
	return p.user(p.e, addr, func(other *entry) bool { return other.has(addr) && other.lends(p.e) }) != nil
}
