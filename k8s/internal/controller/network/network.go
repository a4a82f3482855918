// Package network tells the ledger which addresses belong to Nodes, appliances and routers, so that none of them is
// given out. It does no I/O.
package network

import (
	"net/netip"

	"go4.org/netipx"
	corev1 "k8s.io/api/core/v1"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/controller/fleet"
	"github.com/weir-lb/weir/k8s/internal/ipam"
)

// +kubebuilder:rbac:groups="",resources=nodes,verbs=list;watch

// A Recorder follows the objects that have addresses of their own.
// Each method takes a nil old for a creation, and a nil next for a deletion.
type Recorder struct {
	ledger *ipam.Ledger
}

// New returns a Recorder that writes to a ledger.
func New(ledger *ipam.Ledger) *Recorder { return &Recorder{ledger} }

// Trim leaves of a Node what a Recorder reads.
func Trim(n *corev1.Node) {
	n.Annotations = nil
	n.Status = corev1.NodeStatus{Addresses: n.Status.Addresses}
}

// UpdateNode records a Node's addresses.
func (r *Recorder) UpdateNode(old, next *corev1.Node) {
	if next == nil {
		r.ledger.SetOwned("Node "+old.Name, nil)
		return
	}
	addrs := make(owned)
	for _, a := range next.Status.Addresses {
		addrs.add(a.Address, "the address of Node "+next.Name)
	}
	r.ledger.SetOwned("Node "+next.Name, addrs)
}

// UpdatePeer records a BGPPeer's address.
func (r *Recorder) UpdatePeer(old, next *v1alpha1.BGPPeer) {
	if next == nil {
		r.ledger.SetOwned("BGPPeer "+old.Name, nil)
		return
	}
	r.ledger.SetOwned("BGPPeer "+next.Name, owned{next.Spec.Address.Addr(): "the address of BGPPeer " + next.Name})
}

// UpdateAppliance records the addresses of an appliance, of its routers, and of its subnets themselves.
func (r *Recorder) UpdateAppliance(old, next *v1alpha1.Appliance) {
	if next == nil {
		r.ledger.SetOwned("Appliance "+old.Name, nil)
		return
	}
	addrs := make(owned)
	for _, p := range next.Status.BGPPeers {
		addrs.add(p.Address, "the address of a BGP peer of appliance "+next.Name)
	}
	for _, router := range next.Status.Routers {
		addrs.add(router, "the address of the router of appliance "+next.Name)
	}
	for _, link := range fleet.LinksOf(next) {
		addrs.addSubnet(link.Masked())
		addrs[link.Addr()] = "the address of appliance " + next.Name
	}
	r.ledger.SetOwned("Appliance "+next.Name, addrs)
}

// owned lists addresses as ipam.Ledger.SetOwned takes them.
type owned map[netip.Addr]string

// add skips text that is no address, such as a Node's host name.
func (o owned) add(text, what string) {
	if addr, err := netip.ParseAddr(text); err == nil {
		o[addr.Unmap()] = what
	}
}

// addSubnet adds the addresses that no host in the subnet can have.
func (o owned) addSubnet(subnet netip.Prefix) {
	if subnet.Bits() >= subnet.Addr().BitLen()-1 { // RFC 3021 and RFC 6164
		return
	}
	o[subnet.Addr()] = "the subnet address of " + subnet.String()
	if subnet.Addr().Is4() {
		o[netipx.PrefixLastIP(subnet)] = "the broadcast address of " + subnet.String()
	}
}
