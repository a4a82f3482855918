package cluster_test

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/weir-lb/weir/bench/lab"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

func (x tenant) awaitAccepted(name, reason string, words ...string) {
	x.t.Helper()
	lab.Eventually(x.t, func() error {
		var p v1alpha1.ServicePolicy
		lab.Check(x.t, x.get(name, &p))
		return says(p.Status.Conditions, "Accepted", reason, words...)
	})
}

func policyStatus(t *testing.T, x tenant) {
	mode := func(want string) {
		t.Helper()
		lab.Eventually(t, func() error {
			return lab.Equal("ipMode", string(*x.has("web", "10.20.0.1").Status.LoadBalancer.Ingress[0].IPMode), want)
		})
	}
	x.apply(x.ownPool("10.20.0.1", ""), policy("older", "web", "mode: dsr"))
	x.awaitAccepted("older", "TargetNotFound", "web")
	x.apply(service("web", "", ""))
	x.awaitAccepted("older", "Accepted")
	mode("VIP")

	nextSecond()
	x.apply(policy("a-newer", "web", "mode: DSR"))
	x.awaitAccepted("a-newer", "Conflicted", "older")
	x.event("a-newer", "Warning", "Conflicted")

	x.apply(policy("older", "web", "mode: dsr, healthCheck: {interval: 10ms}"))
	x.awaitAccepted("older", "Invalid", "healthCheck.interval", "1s")
	mode("Proxy")
	x.remove(policy("older", "web", ""))
	x.awaitAccepted("a-newer", "Accepted")
	mode("VIP")

	x.apply(service("theirs", "", "loadBalancerClass: example.org/other"), policy("for-theirs", "theirs", "mode: dsr"))
	x.awaitAccepted("for-theirs", "TargetNotFound", "class")
	x.untouched("theirs")
}

func schemaRules(t *testing.T, x tenant) {
	peer := func(spec string) string { return resource("BGPPeer", "bad", spec) }
	group := func(old, next string) string {
		return strings.Replace(instance("bad", "nodeSelector: {}", 9), old, next, 1)
	}
	for manifest, words := range map[string]string{
		group("nodeSelector: {}", ""):                                                   "nodeSelector",
		group("id: 9", "id: 256"):                                                       "255",
		group("DefaultRoute", "Name"):                                                   "needs name",
		group("10.0.0.9/32", "gateway"):                                                 "address",
		group("id: 9", "id: 9, passwordSecretRef: {name: x}"):                           "only version 2",
		group("{}", "{}, tolerations: [{value: x}]"):                                    "must be Exists",
		pool("bad", "", ""):                                                             "at least 1",
		pool("bad", "10.0.0.0/33", ""):                                                  "must be a CIDR",
		pool("bad", "10.0.0.1/24", ""):                                                  "bits set past",
		pool("bad", "10.0.0.1-40", ""):                                                  "a range such as",
		pool("bad", "10.0.0.1", "exclude: [010.0.0.1]"):                                 "leading zeros",
		resource("ServicePolicy", "bad", "targetRef: {name: web, kind: Gateway}"):       "targetRef.kind",
		resource("ServicePolicy", "bad", "mode: dsr"):                                   "targetRef",
		policy("bad", "web", "mode: dsr, backends: pods"):                               "remove backends",
		policy("bad", "web", "mode: DSR, synProxy: Always"):                             "dsr cannot have a SYN proxy",
		policy("bad", "web", "synProxy: sometimes"):                                     "auto, always or never",
		policy("bad", "web", "maxConnectionsPerSource: 0"):                              "maxConnectionsPerSource",
		policy("bad", "web", "mode: tunnel"):                                            "dsr-ipip or dsr-gre",
		policy("bad", "web", "mode: dsr-gre, backends: pods"):                           "remove backends",
		policy("bad", "web", "portRanges: [{port: 9, portEnd: 9}]"):                     "portEnd must be above port",
		policy("bad", "web", "healthCheck: {type: icmp}"):                               "tcp, http, https",
		policy("bad", "web", "healthCheck: {type: http, expectStatus: 99}"):             "200 to 599",
		policy("bad", "web", "rateLimit: {perSourcePacketsPerSecond: 0, burst: 1}"):     "perSourcePacketsPerSecond",
		policy("bad", "web", "rateLimit: {perSourcePacketsPerSecond: 5}"):               "burst",
		policy("bad", "web", "weights: {nodes: {a: 1001}}"):                             "1000",
		policy("bad", "web", "weights: {default: 0}"):                                   "weights.default",
		policy("bad", "web", "bgp: {peers: [tor]}"):                                     "one address",
		policy("bad", "web", "bgp: {keepAnnouncing: true, minHealthyBackends: 2}"):      "remove one",
		peer("address: 127.0.0.1, asn: 1"):                                              "loopback",
		peer("address: 10.0.0.1, asn: 1, localASN: 1, multihop: 2"):                     "our own AS",
		peer("address: 10.0.0.1, asn: 1, bfdTimers: {multiplier: 3}"):                   "without bfd",
		peer("address: 10.0.0.1, asn: 1, holdTime: soon"):                               "holdTime",
		peer("address: 10.0.0.1, asn: 1, import: [10.0.0.1/8]"):                         "first address",
		eip("bad", "floating: {target: 10.0.0.1}, egress: {sourceCIDRs: [10.0.0.0/8]}"): "one to one",
		eip("bad", "floating: {}"):                                                      "either target or pod",
		eip("bad", "egress: {destinationCIDRs: [10.0.0.0/8]}"):                          "sourceCIDRs or selectors",
		policy("bad", "web", "firewall: [{action: allow, sources: []}]"):                "at least 1",
		policy("bad", "web", "firewall: [{action: reject}]"):                            "allow|drop",
		peer("asn: 65000"):                                                      "address",
		peer("address: 10.0.0.1, asn: 4294967296"):                              "asn",
		peer("address: 10.0.0.1, asn: 1, multihop: 1"):                          "multihop",
		peer("address: 10.0.0.1, asn: 1, gracefulRestart: {restartTime: 4096}"): "4095",
	} {
		if err := lab.Contains(fmt.Sprint(x.try(manifest)), "is invalid", words); err != nil {
			t.Errorf("%s: %v", manifest, err)
		}
	}
}

func everyField(t *testing.T, x tenant) {
	x.apply(
		x.ownPool("10.21.0.0/24, ' 10.21.1.10 - 10.21.1.40', 10.21.2.1, '2001:DB8:21::/64'",
			"autoAssign: true, avoidBuggyIPs: true, protocol: layer2"),
		service("web", "", ""),
		resource("ServicePolicy", "web", `targetRef: {name: web, kind: Service}, backends: nodePorts,
			healthCheck: {type: HTTP, port: 81, path: /up, host: shop, expectStatus: 204,
				interval: 2s, timeout: 1s, failThreshold: 3, successThreshold: 1},
			rateLimit: {perSourcePacketsPerSecond: 5, burst: 9}, weights: {default: 2, nodes: {big: 1000}},
			bgp: {communities: ["64512:1"], peers: [10.21.9.1]}`),
		resource("BGPPeer", "spine",
			`address: "2001:db8::1", asn: 4294967295, bfd: true, multihop: 2, gracefulRestart: {enabled: true},
			passwordSecretRef: {name: spine}, nodeSelector: {matchLabels: {rack: a}}`))
	x.awaitAccepted("web", "Accepted")
	x.has("web", "10.21.0.1")

	var peer v1alpha1.BGPPeer
	lab.Check(t, x.get("spine", &peer))
	lab.Check(t, lab.Equal("defaults",
		fmt.Sprint(peer.Spec.PasswordSecretRef.Key, peer.Spec.GracefulRestart.RestartTime), "password120"))
	lab.Check(t, lab.Contains(x.Kubectl(t, "get", "-A", "rsp,rbp,addresspools"),
		"SERVICE", "Accepted", "4294967295", "AVAILABLE"))
	for _, kind := range []string{
		"addresspool.spec",
		"servicepolicy.spec",
		"bgppeer.spec",
		"keepalivedinstance.spec",
		"keepalivedinstance.spec.vrrpInstances",
		"appliance.status",
		"elasticip.spec",
	} {
		text := x.Kubectl(t, "explain", kind)
		if strings.Contains(text, "<no description>") || strings.Contains(text, "<empty>") {
			t.Errorf("a field has no description:\n%s", text)
		}
	}
}

func manual(t *testing.T, x tenant) {
	for _, page := range []string{"kubernetes", "bgp", "high-availability", "gateway"} {
		text, err := os.ReadFile("../../docs/" + page + ".md")
		lab.Check(t, err)
		for _, block := range regexp.MustCompile("(?s)```yaml\n(apiVersion:.*?)```").FindAllSubmatch(text, -1) {
			x.apply(string(block[1]))
		}
	}
	lab.Check(t, lab.Equal("the ElasticIP", x.elastic("shop", "Applied").String(), "192.0.2.160"))
	x.apply(service("web", "", ""))
	x.Kubectl(t, "label", "namespace", x.namespace, "team=shop")
	x.has("web", "192.0.2.161")
	x.awaitAccepted("web", "Accepted")
}
