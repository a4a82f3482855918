package policy

import (
	"fmt"
	"net/netip"
	"reflect"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

func read(t *testing.T, spec string) (Settings, error) {
	t.Helper()
	var p v1alpha1.ServicePolicy
	if err := yaml.UnmarshalStrict([]byte("{"+spec+"}"), &p.Spec); err != nil {
		t.Fatal(err)
	}
	return Read(&p, model.DefaultTiming(), nil)
}

func TestTheOldestWinsAndThenTheLowestName(t *testing.T) {
	at := func(name string, second int64) *v1alpha1.ServicePolicy {
		return &v1alpha1.ServicePolicy{
			ObjectMeta: metav1.ObjectMeta{Name: name, CreationTimestamp: metav1.Unix(second, 0)},
		}
	}
	if got := Winner([]*v1alpha1.ServicePolicy{at("a", 2), at("c", 1), at("b", 1), at("d", 1)}).Name; got != "b" {
		t.Fatalf("%s wins", got)
	}
}

func TestSpellingsMeanTheSame(t *testing.T) {
	want, err := read(t, `algorithm: leastConnections, backends: nodePorts, synProxy: always,
		healthCheck: {type: http, path: /up, expectStatus: "204", interval: 5s}, bgp: {communities: [no-export]}`)
	got, _ := read(t, `algorithm: LeastConnections, backends: " NodePorts", synProxy: "Always ",
		healthCheck: {type: HTTP, path: "/up ", expectStatus: 204, interval: 5 S}, bgp: {communities: [NO-EXPORT]}`)
	if err != nil || want.Method.Or(Method{}) != v1alpha1.ForwardToNodePorts || !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, want %+v: %v", got, want, err)
	}
}

func TestWhatAPolicyLeavesOutIsTheCharts(t *testing.T) {
	for _, c := range [][5]string{
		{"fullnat", "", "fullnat", "nodePorts", "NodePorts"},
		{"fullnat", "", "dsr", "nodePorts", "NodePorts"},
		{"", "pods", "dsr", "nodePorts", "Pods"},
		{"", "", "dsr", "pods", "DSR"},
		{"DSR", "", "fullnat", "nodePorts", "DSR"},
		{"", "nodePorts", "nat", "pods", "NATToNodePorts"},
		{"nat", "", "dsr-gre", "", "NATToPods"},
		{"", "", "dsr-gre", "nodePorts", "DSROverGRE"},
		{"DSR-IPIP ", "", "nat", "pods", "DSROverIPIP"},
	} {
		own, _ := ParseMethod(c[0], c[1])
		charts, _ := ParseMethod(c[2], c[3])
		if got := own.Or(charts); string(got) != c[4] {
			t.Errorf("%q: got %s", c, got)
		}
	}
}

func TestOneMistakeVoidsAllAndIsNamed(t *testing.T) {
	for spec, want := range map[string]string{
		"healthCheck: {interval: 999ms}":                             `spec.healthCheck.interval: "999ms" is outside 1s-`,
		"healthCheck: {timeout: '5'}":                                `spec.healthCheck.timeout: "5" is not a duration with a unit`,
		"healthCheck: {type: http, path: up}":                        "spec.healthCheck.path",
		`healthCheck: {type: http, host: "a\r\nCookie: b"}`:          "spec.healthCheck.host",
		"healthCheck: {type: http, expectStatus: 299-200}":           "not a rising range",
		"healthCheck: {type: none, port: 80}":                        "have no use",
		"rateLimit: {perSourcePacketsPerSecond: 5}":                  "spec.rateLimit.burst",
		"synProxy: always":                                           "spec.synProxy: dsr cannot have a SYN proxy",
		"synProxy: sometimes":                                        `spec.synProxy: "sometimes" is not auto`,
		"timeouts: {idle: 1500ms}":                                   "spec.timeouts.idle: 1.5s is not a whole number",
		"timeouts: {halfClosed: 0s}":                                 `spec.timeouts.halfClosed: "0s" is outside`,
		"portRanges: [{port: 5, portEnd: 9}, {port: 1, portEnd: 5}]": "spec.portRanges[1]: overlaps 5-9",
		"weights: {nodes: {a: 0}}":                                   `spec.weights.nodes["a"]: 0 is outside 1-1000`,
		"bgp: {communities: ['1:2', '4294967296:1:1', '7']}":         "spec.bgp.communities[1]",
	} {
		if got, err := read(t, "mode: dsr, "+spec); !reflect.DeepEqual(got, Settings{}) ||
			!strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %+v and %v, want nothing and %s", spec, got, err, want)
		}
	}
}

func TestAnInvalidPolicyKeepsItsRouteFromOtherPeers(t *testing.T) {
	got, err := read(t, "weights: {default: 4}, bgp: {communities: ['65535:666'], peers: [192.0.2.1]}")
	var want Settings
	want.Template.Route.Peers = []netip.Addr{netip.MustParseAddr("192.0.2.1")}
	if !reflect.DeepEqual(got, want) || !strings.Contains(fmt.Sprint(err), "blackhole is not allowed") {
		t.Fatalf("got %+v and %v", got, err)
	}
}
