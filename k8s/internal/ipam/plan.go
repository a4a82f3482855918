package ipam

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

// A Plan is what a Service should show. The zero Plan takes all that is ours from it.
type Plan struct {
	// Ignore says that the Service is another's, and must not be written to.
	Ignore bool
	// Wait says that an older Service, which may want the same, is to be planned first.
	Wait bool
	// Releases says that the write must be made even if it seems to change nothing.
	Releases bool
	// Skipped has a sentence on each address that was chosen for it, and has turned out to be somebody else's.
	Skipped []string

	addrs        []netip.Addr
	probing      []netip.Addr
	ports        []corev1.PortStatus
	pool, key    string // that were granted
	refusal      *Refusal
	remark       string // on a Service that is ready
	outsidePool  bool
	invalidPools string
}

// A planner decides for one Service, with the Ledger locked.
type planner struct {
	*Ledger
	e         *entry
	service   *corev1.Service
	namespace *metav1.ObjectMeta
	request
	held    pair // what it may keep
	wishes  pair
	chosen  pair // by allocate, and so neither pinned nor adopted
	skipped []string
}

// Plan decides for s, and reserves what it gives. It needs the namespace only for a Service that the Class owns.
func (l *Ledger) Plan(s *corev1.Service, namespace *metav1.ObjectMeta) Plan {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.plan(s, namespace, readRequest(s))
}

func (l *Ledger) plan(s *corev1.Service, namespace *metav1.ObjectMeta, r request) Plan {
	p := &planner{Ledger: l, e: l.entry(s), service: s, namespace: namespace, request: r}
	if p.yields() {
		return Plan{Wait: true}
	}
	p.e.due = false
	delete(l.waiting, p.e)

	var plan Plan
	next := claim{heir: r.gateway}
	if s.Spec.Type == corev1.ServiceTypeLoadBalancer && s.DeletionTimestamp == nil {
		next.key, next.foreign = p.key, !l.class.Owns(s)
		if !next.foreign {
			plan = p.assign(&next)
		}
	}
	// Our finalizer goes from a Service that is being deleted, whatever its class has become.
	leftover := Marked(s) && (s.Spec.LoadBalancerClass == nil || s.DeletionTimestamp != nil)
	if !l.class.Owns(s) && !leftover && (s.Spec.LoadBalancerClass != nil || p.e.addrs == pair{} && p.e.written == pair{}) {
		next.theirs = shown(s)
		l.set(p.e, next)
		return Plan{Ignore: true}
	}

	if next.addrs == (pair{}) && !Holds(s) {
		next.theirs = shown(s)
	}
	for _, addr := range append(p.e.occupied(), shown(s)...) {
		if !slices.Contains(next.occupied(), addr) {
			next.showing = append(next.showing, addr)
		}
	}
	next.written = p.e.written
	l.set(p.e, next)
	plan.Releases = len(next.showing) > 0
	return plan
}

// yields keeps several planners from deciding by their race what age should decide.
func (p *planner) yields() bool {
	rivals := p.members()
	for _, pin := range p.pins.list() {
		rivals = append(rivals, p.users[pin]...)
	}
	return slices.ContainsFunc(rivals, func(other *entry) bool { return other.due && byAge(other, p.e) < 0 })
}

func (p *planner) assign(next *claim) (plan Plan) {
	p.recallTrials()
	for _, f := range p.families {
		p.held[f] = p.judgeTrial(f)
	}
	p.borrow()
	down := p.foreignMember()
	choose := p.chooseAll
	if p.mustKeepShown() {
		choose, p.held = p.adoptShown, pair{}
	}
	next.addrs, plan.refusal = p.held, cmp.Or(down, p.invalid)
	if plan.refusal == nil {
		var missing *Refusal
		next.addrs, missing, plan.refusal = choose()
		if missing != nil {
			plan.remark = " " + missing.Message
		}
	}
	if plan.refusal == nil {
		plan.refusal = p.awaitProbes()
		if plan.refusal != nil {
			next.addrs, next.candidates, next.wishes = p.held, p.chosen, p.pins
		}
	}
	if next.candidates == (pair{}) {
		next.wishes = p.wishes
	}
	plan.Skipped, plan.probing = p.skipped, next.candidates.list()

	plan.pool = granted(p.service, v1alpha1.ConditionPool)
	if p.key == p.e.key && len(next.addrs.list()) > 0 && !p.strays(next.addrs) {
		next.rank = p.e.rank
	}
	if plan.refusal == nil {
		if plan.pool = p.pool; next.rank == 0 {
			p.ranks++
			next.rank = p.ranks
		}
	}
	if next.rank != 0 {
		plan.key = p.key
	}
	for _, f := range p.families {
		if addr := next.addrs[f]; addr.IsValid() {
			plan.addrs = append(plan.addrs, addr)
			plan.remark += p.remarkOnEnd(addr)
			if p.trials[addr] {
				plan.probing = append(plan.probing, addr)
			}
			plan.invalidPools = p.invalidPools()
			plan.outsidePool = plan.outsidePool || len(p.containing(addr)) == 0
		}
	}
	plan.refusal = cmp.Or(plan.refusal, p.grantPorts(next, &plan, down != nil), p.contested(next.addrs))
	return plan
}

// keepable returns what the Service has in a family, unless that stays with a group which it has left.
func (p *planner) keepable(f family) netip.Addr {
	addr := p.e.addrs[f]
	if written := p.e.written[f]; slices.Contains(shown(p.service), written) {
		addr = written // a change that was never written is not binding
	}
	if p.rival(p.e, p.key, addr) != nil || !slices.Contains(shown(p.service), addr) && p.occupant(addr) != nil {
		return netip.Addr{}
	}
	return addr
}

// strays reports whether addrs are not the group's. Such a member loses its say, or a restart could move the others to it.
func (p *planner) strays(addrs pair) bool {
	return slices.ContainsFunc(addrs.list(), func(addr netip.Addr) bool {
		senior := p.senior(familyOf(addr))
		return senior != nil && !senior.has(addr)
	})
}

func (p *planner) members() []*entry {
	group := p.e.group()
	group.Name = p.key
	return slices.DeleteFunc(slices.Clone(p.groups[group]), func(other *entry) bool { return other == p.e })
}

func (p *planner) foreignMember() *Refusal {
	foreign := slices.DeleteFunc(p.members(), func(other *entry) bool { return !other.foreign })
	if len(foreign) == 0 {
		return nil
	}
	return refuse(ReasonForeignMember, "Service %s has the shared-vip key %.60q but is of another load balancer class, so the whole group is down. Delete that Service, or remove its annotation.",
		slices.MinFunc(foreign, byAge).name.Name, p.key)
}

// chooseAll gives all that is asked for, or all but a family that is optional, or else changes nothing.
func (p *planner) chooseAll() (addrs pair, missing, refusal *Refusal) {
	for _, f := range p.families {
		if p.single && (addrs != pair{} || p.held[1-f].IsValid()) {
			continue
		}
		addr, r := p.choose(f)
		if addrs[f] = addr; r.endsWithRelease() {
			p.waiting[p.e] = true
		}
		switch {
		case r == nil:
		case p.optional && missing == nil && !p.pins[f].IsValid() && (r.Reason == ReasonNoPool || !p.held[f].IsValid()):
			missing = r
		default:
			refusal = cmp.Or(refusal, r)
		}
	}
	if addrs == (pair{}) && (refusal == nil || refusal.Reason == ReasonNoPool) {
		refusal = cmp.Or(missing, refusal)
	}
	for _, port := range p.ports {
		if owner := p.portOwner(p.e, addrs, port); refusal == nil && owner != nil && addrs != p.held {
			refusal = portInUse(port, owner)
		}
	}
	if refusal != nil {
		return p.held, nil, refusal
	}
	p.wishes = pair{}
	return addrs, missing, nil
}

func portInUse(p port, owner *entry) *Refusal {
	return refuse(ReasonPortInUse, "Port %s of the shared address belongs to Service %s. Choose another port, or another shared-vip key.", p, owner.name.Name)
}

// grantPorts returns the refusal of the first port that is not served.
func (p *planner) grantPorts(next *claim, plan *Plan, down bool) *Refusal {
	if len(plan.addrs) == 0 {
		return nil
	}
	var (
		refusal     *Refusal
		unsupported []string
	)
	for _, port := range p.ports {
		status := corev1.PortStatus{Port: port.number, Protocol: port.protocol}
		switch owner := p.portOwner(p.e, next.addrs, port); {
		case owner != nil:
			status.Error, refusal = new(v1alpha1.PortInUse), cmp.Or(refusal, portInUse(port, owner))
		case port.protocol != corev1.ProtocolTCP && port.protocol != corev1.ProtocolUDP:
			status.Error, unsupported = new(v1alpha1.PortUnsupportedProtocol), append(unsupported, port.String())
		default:
			if next.ports = append(next.ports, port); down {
				status.Error = new(v1alpha1.PortGroupDown)
			}
		}
		plan.ports = append(plan.ports, status)
	}
	if refusal == nil && len(unsupported) > 0 {
		return refuse(ReasonUnsupportedProtocol, "Weir forwards only TCP and UDP, so %.200s is not served. Move that to a NodePort Service.", strings.Join(unsupported, ", "))
	}
	return refusal
}
