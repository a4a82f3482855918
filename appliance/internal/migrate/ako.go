package migrate

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

const (
	akoGroup       = "ako.vmware.com"
	ruleAnnotation = akoGroup + "/l4rule"
	infraSetting   = "aviinfrasetting." + akoGroup + "/name"
	pinAnnotation  = akoGroup + "/load-balancer-ip"
)

// AKO writes these itself, or Weir reads them as they are.
var akoKept = []string{akoGroup + "/host-fqdn-vs-uuid-map", akoGroup + "/controller-cluster-uuid", v1alpha1.AnnotationAKOSharedVIP}

func (m *Import) ako() {
	rules, settings := m.all(akoGroup, "L4Rule"), m.all(akoGroup, "AviInfraSetting")
	pools := make(map[*object]*pool)
	for _, o := range settings {
		pools[o] = infraPool(o)
	}
	for _, s := range m.services {
		annotations := slices.DeleteFunc(slices.Clone(s.root.at("metadata", "annotations").children), func(a *field) bool { return !strings.Contains(strings.ToLower(a.key), akoGroup+"/") })
		setting := s.setting()
		if len(annotations) == 0 && setting.blank() && s.labels()[v1alpha1.LabelGatewayName] == "" && !strings.HasPrefix(s.spec("loadBalancerClass").peek(), akoGroup) {
			continue
		}
		s.pins = append(s.pins, s.annotation(pinAnnotation).addrs()...)
		if name := s.annotation(ruleAnnotation); !name.blank() {
			rule := name.named(slices.DeleteFunc(slices.Clone(rules), func(r *object) bool { return r.home() != s.home() }), "the Service's policy lets nobody in")
			s.follow(rule)
		}
		p := pools[setting.named(settings, "its address goes to the pool ako")]
		for _, addr := range s.addrs() {
			m.adopt(func() *pool {
				if p != nil {
					return p
				}
				return s.sharedPool("ako")
			}, addr)
		}
		if p != nil {
			s.annotate(v1alpha1.AnnotationPool, p.Name)
		}
		for _, a := range annotations {
			if !a.read && !slices.Contains(akoKept, a.key) {
				a.note("Weir has no such annotation")
			}
		}
	}
	loseUnused(rules, "no Service of the input names this rule, and a ServicePolicy needs one; add the Services")
	loseUnused(settings, "no Service or Namespace of the input names this setting, so it applies to no address; add them")
}

// setting returns the name of the Service's AviInfraSetting, or else of its Namespace's.
func (s *service) setting() *field {
	own := s.annotation(infraSetting)
	for _, namespace := range s.context("", "Namespace") {
		if own.blank() && namespace.name == s.home() {
			return namespace.annotation(infraSetting)
		}
	}
	return own
}

func infraPool(o *object) *pool {
	p, network := o.newPool(o.name), o.spec("network")
	network.at("vipNetworks").lose("the free addresses of a network are known only to the Avi controller, so the pool has just those of the input's Services; add its range")
	if labels := network.at("bgpPeerLabels"); network.at("enableRhi").off() || !labels.blank() {
		p.Spec.BGP = &v1alpha1.PoolRoute{Enabled: new(false)}
		labels.lose("names peers in the Avi controller, so no peer is sent the pool's routes; list theirs under the pool's bgp.peers")
	}
	return p
}

var shut = []v1alpha1.Rule{{Action: "drop"}}

// follow gives the Service a policy. It takes nil for a rule that is not known.
func (s *service) follow(rule *object) {
	p := &v1alpha1.ServicePolicy{Spec: v1alpha1.ServicePolicySpec{TargetRef: v1alpha1.TargetRef{Name: s.name}, Guard: v1alpha1.Guard{Firewall: shut}}}
	p.TypeMeta, p.ObjectMeta = s.head("ServicePolicy", s.namespace, s.name)
	if s.policies = append(s.policies, p); rule == nil {
		return
	}
	if pins := rule.spec("loadBalancerIP").addrs(); len(pins) > 0 {
		s.pins = pins
	}
	limits := rule.spec("performanceLimits")
	p.Spec.MaxConnections = int32(limits.at("maxConcurrentConnections").number(1, 1e9))
	if megabits := limits.at("maxThroughput").number(1, 1e7); megabits != 0 {
		rate := new(intstr.FromInt32(int32(megabits)))
		p.Spec.Bandwidth = &v1alpha1.Bandwidth{Limit: v1alpha1.Limit{Ingress: rate, Egress: rate}}
	}
	if logs := rule.spec("analyticsPolicy", "fullClientLogs"); logs.at("enabled").flag() {
		p.Spec.FlowLog = &v1alpha1.FlowLog{RateLimit: v1alpha1.LogLimit{RecordsPerSecond: int32(logs.at("throttle").number(1, 65535))}}
	} else {
		logs.read = true
	}
	balance(&p.Spec, rule.spec("backendProperties").items())
	p.Spec.Firewall = akoFirewall(rule)
}

// balance takes the first port's settings for all.
func balance(spec *v1alpha1.ServicePolicySpec, ports []*field) {
	spec.Algorithm = "leastConnections" // AKO's default
	for i, port := range ports {
		f, algorithm := port.at("lbAlgorithm"), "maglev"
		switch name := strings.TrimPrefix(f.word(), "lb_algorithm_"); name {
		case "", "least_connections":
			algorithm = "leastConnections"
		case "consistent_hash":
			if hash := port.at("lbAlgorithmHash"); !strings.HasSuffix(hash.word(), "source_ip_address_and_port") {
				hash.note("Weir hashes addresses and ports; to keep a client on one pod, give the Service sessionAffinity: ClientIP")
			}
		default:
			f.note("Weir has no such algorithm, so maglev is used")
		}
		if i == 0 {
			spec.Algorithm = algorithm
		} else if algorithm != spec.Algorithm {
			f.note("a Service has one algorithm in Weir, which is that of its first port")
		}
		if least := port.at("minServersUp"); least.number(1, 8192) > 1 {
			spec.BGP = &v1alpha1.RouteOptions{MinHealthyBackends: int32(least.number(1, 8192))}
			least.note("with fewer, Weir withdraws the BGP route, but goes on answering")
		}
	}
}

// akoFirewall closes what the rule guarded by means that Weir lacks.
func akoFirewall(rule *object) (rules []v1alpha1.Rule) {
	closePort := func(f *field, closed bool) {
		port, protocol := f.at("port").required().port(), f.at("protocol").required().oneOf("tcp", "udp", "sctp")
		if closed && protocol != "sctp" {
			rules = append(rules, v1alpha1.Rule{Action: "drop", Match: v1alpha1.Match{Protocol: new(intstr.FromString(protocol)), Ports: []intstr.IntOrString{intstr.FromInt32(port)}}})
		}
	}
	for _, port := range rule.spec("backendProperties").items() {
		closePort(port, port.at("enabled").off())
	}
	for _, port := range rule.spec("listenerProperties").items() {
		tls := port.at("enableSsl")
		closePort(port, tls.flag())
		tls.lose("Weir ends no TLS, so the policy closes this port; end it in the pods, and remove that rule")
	}
	if len(rules) > 0 {
		rules = append(rules, v1alpha1.Rule{Action: "allow"})
	}
	for _, key := range []string{"networkSecurityPolicyRef", "vsDatascriptRefs"} {
		if f := rule.spec(key); !f.blank() {
			rules = shut
			f.note(fmt.Sprint(atAvi, ", and may filter clients, so the policy lets nobody in; write its firewall"))
		}
	}
	return rules
}
