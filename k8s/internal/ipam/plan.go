package ipam

import (
	"cmp"
	"net/netip"
	"slices"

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
	held    pair // the addresses that it may keep
	wanted  pair // the pins that it may have, once they are free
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
	if p.mustYield() {
		return Plan{Wait: true}
	}
	p.e.queued = false
	delete(l.waiting, p.e)

	var plan Plan
	next := claim{gateway: r.gateway}
	if s.Spec.Type == corev1.ServiceTypeLoadBalancer && s.DeletionTimestamp == nil {
		next.key = p.key
		next.foreign = !l.class.Owns(s)
		if !next.foreign {
			plan = p.assign(&next)
		}
	}
	if p.isAnothers() {
		next.foreignAddrs = shown(s)
		l.set(p.e, next)
		return Plan{Ignore: true}
	}

	if next.addrs.empty() && !Holds(s) {
		next.foreignAddrs = shown(s)
	}
	for _, addr := range append(p.e.occupied(), shown(s)...) {
		if !slices.Contains(next.occupied(), addr) {
			next.stale = append(next.stale, addr)
		}
	}
	next.written = p.e.written
	l.set(p.e, next)
	plan.Releases = len(next.stale) > 0
	return plan
}

// isAnothers reports whether the Service is not ours, and has nothing of ours that would have to be taken from it.
func (p *planner) isAnothers() bool {
	s := p.service
	switch {
	case p.class.Owns(s):
		return false
	case s.Spec.LoadBalancerClass != nil:
		// Our finalizer goes from a Service that is being deleted, whatever its class has become.
		return !marked(s) || s.DeletionTimestamp == nil
	}
	return !marked(s) && p.e.addrs.empty() && p.e.written.empty()
}

// mustYield reports whether an older Service that may want the same address is queued.
// Several Services are planned at once, and their race must not decide what age should.
func (p *planner) mustYield() bool {
	others := p.members()
	for _, pin := range p.pins.list() {
		others = append(others, p.users[pin]...)
	}
	return slices.ContainsFunc(others, func(other *entry) bool { return other.queued && byAge(other, p.e) < 0 })
}

// assign plans for a Service of our class, and fills in its next claim.
func (p *planner) assign(next *claim) (plan Plan) {
	p.recallProvisional()
	for _, f := range p.families {
		p.held[f] = p.settleProvisional(f)
	}
	p.pinReservations()
	groupDown := p.foreignMember()
	missing, refusal := p.assignAddrs(next, cmp.Or(groupDown, p.invalid))
	if missing != nil {
		plan.remark = " " + missing.Message
	}
	plan.Skipped = p.skipped
	plan.probing = next.candidates.list()

	plan.pool = p.pool
	if refusal != nil {
		plan.pool = granted(p.service, v1alpha1.ConditionPool)
	}
	next.rank = p.rankFor(next.addrs, refusal == nil)
	if next.rank != 0 {
		plan.key = p.key
	}
	p.describeAddrs(&plan, next.addrs)
	portRefusal := p.grantPorts(next, &plan, groupDown != nil)
	plan.refusal = cmp.Or(refusal, portRefusal, p.ownerConflict(next.addrs))
	return plan
}

// assignAddrs fills in the addresses of next. With any refusal, the Service keeps what it holds and gets no more.
// Missing says why it lacks a family that is optional.
func (p *planner) assignAddrs(next *claim, invalid *Refusal) (missing, refusal *Refusal) {
	choose := p.chooseAll
	if p.mustKeepShown() {
		choose = p.adoptShown
		p.held = pair{}
	}
	if invalid != nil {
		next.addrs = p.held
		return nil, invalid
	}
	next.addrs, missing, refusal = choose()
	next.wanted = p.wanted
	if refusal != nil {
		return missing, refusal
	}
	refusal = p.awaitProbes()
	if refusal != nil {
		next.addrs = p.held
		next.candidates = p.chosen
		next.wanted = p.pins
	}
	return missing, refusal
}

// describeAddrs puts addrs in a plan, in the order of the Service's families, with what is to be said of them.
func (p *planner) describeAddrs(plan *Plan, addrs pair) {
	for _, f := range p.families {
		addr := addrs[f]
		if !addr.IsValid() {
			continue
		}
		plan.addrs = append(plan.addrs, addr)
		plan.remark += p.remarkOnEnd(addr)
		if p.provisional[addr] {
			plan.probing = append(plan.probing, addr)
		}
		if len(p.containing(addr)) == 0 {
			plan.outsidePool = true
			plan.invalidPools = p.invalidPools()
		}
	}
}

// keepable returns what the Service has in a family, unless that stays with a group which it has left.
func (p *planner) keepable(f family) netip.Addr {
	addr := p.e.addrs[f]
	if written := p.e.written[f]; slices.Contains(shown(p.service), written) {
		addr = written // a change that was never written is not binding
	}
	if p.otherHolder(p.e, p.key, addr) != nil {
		return netip.Addr{}
	}
	if !slices.Contains(shown(p.service), addr) && p.occupant(addr) != nil {
		return netip.Addr{}
	}
	return addr
}

// chooseAll gives all that is asked for, or all but a family that is optional, or else changes nothing.
func (p *planner) chooseAll() (addrs pair, missing, refusal *Refusal) {
	for _, f := range p.families {
		if p.single && (!addrs.empty() || p.held[f.other()].IsValid()) {
			continue
		}
		addr, r := p.choose(f)
		addrs[f] = addr
		if r == nil {
			continue
		}
		if r.endsWithRelease() {
			p.waiting[p.e] = true
		}
		dispensable := p.optional && !p.pins[f].IsValid() && (r.Reason == ReasonNoPool || !p.held[f].IsValid())
		if dispensable && missing == nil {
			missing = r
		} else {
			refusal = cmp.Or(refusal, r)
		}
	}
	if addrs.empty() && (refusal == nil || refusal.Reason == ReasonNoPool) {
		refusal = cmp.Or(missing, refusal)
	}
	if refusal == nil && addrs != p.held {
		refusal = p.portConflict(addrs)
	}
	if refusal != nil {
		return p.held, nil, refusal
	}
	p.wanted = pair{}
	return addrs, missing, nil
}
