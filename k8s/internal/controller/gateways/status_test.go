package gateways

import (
	"strings"
	"testing"

	gw "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	ct "github.com/weir-lb/weir/k8s/internal/controller/controllertest"
	"github.com/weir-lb/weir/k8s/internal/controller/fleet"
	"github.com/weir-lb/weir/k8s/internal/controller/served"
	"github.com/weir-lb/weir/k8s/internal/policy"
)

type rig struct {
	*testing.T
	*ct.Cluster
	*Reconciler
	class *gw.GatewayClass
}

func newRig(t *testing.T) rig {
	c := ct.New()
	class := ct.Add[gw.GatewayClass](t, c,
		"metadata: {name: weir}, spec: {controllerName: "+v1alpha1.GatewayController+"}")
	appliances := fleet.New()
	appliances.UpdateAppliance(nil, ct.Add[v1alpha1.Appliance](t, c, "metadata: {name: lb}"))
	dsr, _ := policy.ParseMethod("dsr", "")
	return rig{t, c, New(c.Client(), ct.Ledger("192.0.2.100"), served.NewTracker(), appliances, dsr), class}
}

const (
	tcp  = "{name: tcp, port: 80, protocol: TCP}"
	http = "{name: http, port: 8080, protocol: HTTP}"
	good = "True Accepted; True Programmed; 192.0.2.100"
)

func (r rig) add(name, fields string) *gw.Gateway {
	return ct.Add[gw.Gateway](r.T, r.Cluster,
		"metadata: {namespace: shop, name: "+name+"}, spec: {gatewayClassName: weir, "+fields+"}")
}

// expect reconciles, and checks a Gateway's conditions Accepted and Programmed, and its addresses.
func (r rig) expect(g *gw.Gateway, want string) gw.GatewayStatus {
	r.Helper()
	if err := r.Reconcile(r.Context()); err != nil {
		r.Fatal(err)
	}
	s := ct.Latest(r.Cluster, g).Status
	got := ct.Condition(s.Conditions, accepted) + "; " + ct.Condition(s.Conditions, programmed)
	for _, a := range s.Addresses {
		got += "; " + a.Value
	}
	ct.Expect(r.T, g.Name, got, want)
	return s
}

func TestWhatAGatewaySaysOfItself(t *testing.T) {
	for _, c := range [][2]string{
		{"listeners: [" + tcp + "]", good},
		{"listeners: [" + tcp + ", " + http + "]", "True ListenersNotValid; True Programmed; 192.0.2.100"},
		{"listeners: [" + http + "]", "False ListenersNotValid; False Invalid; 192.0.2.100"},
		{"listeners: [" + tcp + "], addresses: [{value: 203.0.113.1}]", "True Accepted; False AddressNotUsable"},
		{"listeners: [" + tcp + "], addresses: [{type: Hostname, value: a}]", "False UnsupportedAddress; False Invalid"},
	} {
		r := newRig(t)
		r.expect(r.add("edge", c[0]), c[1])
	}
}

func TestAGatewayNeverForwardsByDSRAndIsWrittenOnce(t *testing.T) {
	r := newRig(t)
	g := r.add("edge", "listeners: ["+tcp+"]")
	r.expect(g, good)
	s := r.expect(g, good)
	ct.Expect(t, "forwarding", ct.Condition(s.Conditions, v1alpha1.ConditionForwarding), "True Pods")
	ct.Expect(t, "class", ct.Condition(ct.Latest(r.Cluster, r.class).Status.Conditions, accepted), "True Accepted")
	ct.Expect(t, "writes of the class and the Gateway", r.Writes, "2")
}

func TestAGatewayThatLeavesTheClassGivesItsAddressBack(t *testing.T) {
	r := newRig(t)
	older := r.add("z", "listeners: ["+tcp+"]")
	newer := r.add("a", "listeners: ["+tcp+"]")
	r.expect(newer, "True Accepted; False AddressNotAssigned")

	older = ct.Latest(r.Cluster, older)
	older.Spec.GatewayClassName = "other"
	r.Put(older)
	r.expect(older, "False Pending; False Pending")
	r.expect(newer, good)
}

func TestARouteKeepsTheEntriesOfOtherControllers(t *testing.T) {
	r := newRig(t)
	g := r.add("edge", "listeners: ["+tcp+"]")
	route := ct.Add[gw.TCPRoute](t, r.Cluster, `metadata: {namespace: shop, name: db},
		spec: {parentRefs: [{name: edge}, {name: theirs}], rules: [{backendRefs: [{name: missing, port: 5432}]}]},
		status: {parents: [
			{parentRef: {name: theirs}, controllerName: example.org/other},
			{parentRef: {name: former}, controllerName: `+v1alpha1.GatewayController+`}]}`)
	s := r.expect(g, good)
	ct.Expect(t, "attached", s.Listeners[0].AttachedRoutes, "1")

	var got []string
	for _, p := range ct.Latest(r.Cluster, route).Status.Parents {
		got = append(got, string(p.ParentRef.Name), ct.Condition(p.Conditions, accepted),
			ct.Condition(p.Conditions, resolvedRefs))
	}
	ct.Expect(t, "entries", strings.Join(got, ","), "theirs,,,edge,True Accepted,False BackendNotFound")
}
