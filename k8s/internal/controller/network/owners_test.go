package network

import (
	"maps"
	"net/netip"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	ct "github.com/weir-lb/weir/k8s/internal/controller/controllertest"
	"github.com/weir-lb/weir/k8s/internal/pool"
)

func TestTheAddressesOfMachinesAreTakenUntilTheirObjectsGo(t *testing.T) {
	c := ct.New()
	ledger := ct.Ledger("192.0.2.0/24")
	all := pool.Parse(ct.Add[v1alpha1.AddressPool](t, c, "spec: {addresses: [192.0.2.0/24]}"))
	taken := func() []netip.Addr { return slices.SortedFunc(maps.Keys(ledger.Taken(all)), netip.Addr.Compare) }
	node := ct.Add[corev1.Node](t, c, "metadata: {name: a}, status: {addresses: [{address: 192.0.2.21}, {address: a}]}")
	peer := ct.Add[v1alpha1.BGPPeer](t, c, "metadata: {name: a}, spec: {address: 192.0.2.5}")
	appliance := ct.Add[v1alpha1.Appliance](t, c, `metadata: {name: a},
		status: {routers: [192.0.2.1], interfaces: [{addresses: [192.0.2.2/25, 192.0.2.200/31]}]}`)

	r := New(ledger)
	r.UpdateAppliance(nil, appliance)
	ct.Expect(t, "an appliance", taken(), "[192.0.2.0 192.0.2.1 192.0.2.2 192.0.2.127 192.0.2.200]")
	r.UpdateNode(nil, node)
	r.UpdatePeer(nil, peer)
	r.UpdateAppliance(appliance, nil)
	ct.Expect(t, "a Node and a peer", taken(), "[192.0.2.5 192.0.2.21]")
	r.UpdateNode(node, nil)
	r.UpdatePeer(peer, nil)
	ct.Expect(t, "nothing", taken(), "[]")
}
