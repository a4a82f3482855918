package migrate

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

const (
	akoGroup          = "ako.vmware.com"
	ruleAnnotation    = akoGroup + "/l4rule"
	settingAnnotation = "aviinfrasetting." + akoGroup + "/name"
	addressAnnotation = akoGroup + "/load-balancer-ip"
)

// akoKept are the annotations that AKO writes itself, or that Weir reads as they are.
var akoKept = []string{
	akoGroup + "/host-fqdn-vs-uuid-map",
	akoGroup + "/controller-cluster-uuid",
	v1alpha1.AnnotationAKOSharedVIP,
}

func (m *Import) convertAKO() {
	rules := m.take(akoGroup, "L4Rule")
	settings := m.take(akoGroup, "AviInfraSetting")
	pools := make(map[*object]*pool)
	for _, o := range settings {
		pools[o] = settingPool(o)
	}
	for _, s := range filter(m.services, (*service).usesAKO) {
		s.requested = append(s.requested, s.annotation(addressAnnotation).addrs()...)
		if name := s.annotation(ruleAnnotation); !name.blank() {
			nearby := filter(rules, func(r *object) bool { return r.effectiveNamespace() == s.effectiveNamespace() })
			s.addPolicy(name.resolve(nearby, "the Service's policy lets nobody in"))
		}
		setting := s.settingName().resolve(settings, "its address goes to the pool ako")
		s.joinPool(pools[setting])
		for _, a := range s.akoAnnotations() {
			if !a.read && !slices.Contains(akoKept, a.key) {
				a.lose("Weir has no such annotation")
			}
		}
	}
	loseUnused(rules, "no Service of the input names this rule, and a ServicePolicy needs one; add the Services")
	loseUnused(settings, "no Service or Namespace of the input names this setting, so it applies to no address; add them")
}

func (s *service) usesAKO() bool {
	return len(s.akoAnnotations()) > 0 ||
		!s.settingName().blank() ||
		s.labels()[v1alpha1.LabelGatewayName] != "" ||
		strings.HasPrefix(s.spec("loadBalancerClass").peek(), akoGroup)
}

func (s *service) akoAnnotations() []*field {
	return filter(s.annotations(), func(a *field) bool { return strings.Contains(strings.ToLower(a.key), akoGroup+"/") })
}

// settingName returns the name of the Service's AviInfraSetting, or else of its Namespace's.
func (s *service) settingName() *field {
	own := s.annotation(settingAnnotation)
	if namespaces := s.namespaces(); own.blank() && len(namespaces) > 0 {
		return namespaces[0].annotation(settingAnnotation)
	}
	return own
}

// joinPool adds those of the Service's addresses that no pool has to p or, if that is nil, to the pool ako.
func (s *service) joinPool(p *pool) {
	for _, addr := range s.addrs() {
		switch {
		case s.inSomePool(addr):
		case p != nil:
			p.addAddr(addr)
		default:
			s.sharedPool("ako").addAddr(addr)
		}
	}
	if p != nil {
		s.annotate(v1alpha1.AnnotationPool, p.Name)
	}
}

// settingPool returns the pool of an AviInfraSetting, without addresses yet.
func settingPool(o *object) *pool {
	p := o.newPool(o.name)
	network := o.spec("network")
	network.at("vipNetworks").loseIfSet("the free addresses of a network are known only to the Avi controller, " +
		"so the pool has just those of the input's Services; add its range")
	routeInjection := network.at("enableRhi").booleanOrTrue()
	peerLabels := network.at("bgpPeerLabels")
	if !routeInjection || !peerLabels.blank() {
		p.Spec.BGP = &v1alpha1.PoolRoute{Enabled: new(false)}
	}
	peerLabels.loseIfSet("names peers in the Avi controller, so no peer is sent the pool's routes; " +
		"list theirs under the pool's bgp.peers")
	return p
}

// addPolicy converts the Service's L4Rule. For nil, a rule that is not in the input, the policy lets nobody in.
func (s *service) addPolicy(rule *object) {
	p := &v1alpha1.ServicePolicy{Spec: v1alpha1.ServicePolicySpec{TargetRef: v1alpha1.TargetRef{Name: s.name}}}
	p.TypeMeta, p.ObjectMeta = s.newManifest("ServicePolicy", s.namespace, s.name)
	s.policies = append(s.policies, p)
	if rule == nil {
		p.Spec.Firewall = dropAll
		return
	}
	if addrs := rule.spec("loadBalancerIP").addrs(); len(addrs) > 0 {
		s.requested = addrs
	}
	limits := rule.spec("performanceLimits")
	p.Spec.MaxConnections = int32(limits.at("maxConcurrentConnections").number(1, 1e9))
	if megabits := limits.at("maxThroughput").number(1, 1e7); megabits != 0 {
		rate := new(intstr.FromInt32(int32(megabits)))
		p.Spec.Bandwidth = &v1alpha1.Bandwidth{Limit: v1alpha1.Limit{Ingress: rate, Egress: rate}}
	}
	p.Spec.FlowLog = akoFlowLog(rule.spec("analyticsPolicy", "fullClientLogs"))
	setBalancing(&p.Spec, rule.spec("backendProperties").items())
	p.Spec.Firewall = akoFirewall(rule)
}

func akoFlowLog(f *field) *v1alpha1.FlowLog {
	if !f.at("enabled").boolean() {
		f.markRead()
		return nil
	}
	return &v1alpha1.FlowLog{RateLimit: v1alpha1.LogLimit{RecordsPerSecond: int32(f.at("throttle").number(1, 65535))}}
}

// setBalancing takes the first port's algorithm for all.
func setBalancing(spec *v1alpha1.ServicePolicySpec, ports []*field) {
	spec.Algorithm = "leastConnections" // AKO's default
	for i, port := range ports {
		algorithm := akoAlgorithm(port)
		if i == 0 {
			spec.Algorithm = algorithm
		} else if algorithm != spec.Algorithm {
			port.at("lbAlgorithm").lose("a Service has one algorithm in Weir, which is that of its first port")
		}
		minServers := port.at("minServersUp")
		if n := minServers.number(1, 8192); n > 1 {
			spec.BGP = &v1alpha1.RouteOptions{MinHealthyBackends: int32(n)}
			minServers.lose("with fewer, Weir withdraws the BGP route, but goes on answering")
		}
	}
}

func akoAlgorithm(port *field) string {
	f := port.at("lbAlgorithm")
	switch strings.TrimPrefix(f.word(), "lb_algorithm_") {
	case "", "least_connections":
		return "leastConnections"
	case "consistent_hash":
		hash := port.at("lbAlgorithmHash")
		if !strings.HasSuffix(hash.word(), "source_ip_address_and_port") {
			hash.lose("Weir hashes addresses and ports; " +
				"to keep a client on one pod, give the Service sessionAffinity: ClientIP")
		}
	default:
		f.lose("Weir has no such algorithm, so maglev is used")
	}
	return "maglev"
}

// akoFirewall closes whatever the rule protected by means that Weir lacks.
func akoFirewall(rule *object) (rules []v1alpha1.Rule) {
	for _, port := range rule.spec("backendProperties").items() {
		drop := dropPort(port)
		if enabled := port.at("enabled").booleanOrTrue(); !enabled {
			rules = append(rules, drop...)
		}
	}
	for _, port := range rule.spec("listenerProperties").items() {
		drop := dropPort(port)
		tls := port.at("enableSsl")
		if tls.boolean() {
			rules = append(rules, drop...)
		}
		tls.loseIfSet("Weir ends no TLS, so the policy closes this port; end it in the pods, and remove that rule")
	}
	if len(rules) > 0 {
		rules = append(rules, v1alpha1.Rule{Action: "allow"})
	}
	for _, key := range []string{"networkSecurityPolicyRef", "vsDatascriptRefs"} {
		if f := rule.spec(key); !f.blank() {
			rules = dropAll
			f.lose(inAvi + ", and may filter clients, so the policy lets nobody in; write its firewall")
		}
	}
	return rules
}

// dropPort returns the rules that would close a port: none for SCTP, which Weir does not serve.
func dropPort(f *field) []v1alpha1.Rule {
	port := f.at("port").required().port()
	protocol := f.at("protocol").required().oneOf("tcp", "udp", "sctp")
	if protocol == "sctp" {
		return nil
	}
	return []v1alpha1.Rule{{Action: "drop", Match: v1alpha1.Match{
		Protocol: new(intstr.FromString(protocol)),
		Ports:    []intstr.IntOrString{intstr.FromInt32(port)},
	}}}
}
