package controller

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"go4.org/netipx"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/ipam"
)

// This file tells the ledger what else is on the network: Nodes, appliances, routers, and whoever answers a probe.

// +kubebuilder:rbac:groups="",resources=nodes,verbs=list;watch

const poolKind = "AddressPool"

// owned lists addresses as ipam.Ledger.SetOwned takes them.
type owned map[netip.Addr]string

// add passes over what is no address, such as a Node's host name.
func (o owned) add(text, what string) {
	if addr, err := netip.ParseAddr(text); err == nil {
		o[addr.Unmap()] = what
	}
}

// addSubnet adds the addresses that no host in it can have.
func (o owned) addSubnet(subnet netip.Prefix) {
	if subnet.Bits() >= subnet.Addr().BitLen()-1 { // RFC 3021 and RFC 6164
		return
	}
	o[subnet.Addr()] = "the subnet address of " + subnet.String()
	if subnet.Addr().Is4() {
		o[netipx.PrefixLastIP(subnet)] = "the broadcast address of " + subnet.String()
	}
}

func trimNode(n *corev1.Node) {
	n.Annotations, n.Status = nil, corev1.NodeStatus{Addresses: n.Status.Addresses}
}

func (r *services) updateNode(old, next *corev1.Node, _ queue) {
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

func (r *services) updatePeer(old, next *v1alpha1.BGPPeer, q queue) {
	r.fleet.updatePeer(old, next, q)
	if next == nil {
		r.ledger.SetOwned("BGPPeer "+old.Name, nil)
		return
	}
	r.ledger.SetOwned("BGPPeer "+next.Name, owned{next.Spec.Address.Addr(): "the address of BGPPeer " + next.Name})
}

func (r *services) updateAppliance(old, next *v1alpha1.Appliance, q queue) {
	if next == nil {
		r.ledger.SetOwned("Appliance "+old.Name, nil)
	} else {
		r.ledger.SetOwned("Appliance "+next.Name, ownedAround(next))
	}
	r.fleet.update(old, next, q)
	if r.ledger.SetProbes(r.fleet.probes()) {
		q.AddAfter(requestForAll(poolKind), turn)
	}
}

// ownedAround returns the addresses of an appliance, of its routers, and of its subnets themselves.
func ownedAround(a *v1alpha1.Appliance) owned {
	addrs := make(owned)
	for _, p := range a.Status.BGPPeers {
		addrs.add(p.Address, "the address of a BGP peer of appliance "+a.Name)
	}
	for _, router := range a.Status.Routers {
		addrs.add(router, "the address of the router of appliance "+a.Name)
	}
	for _, link := range linksOf(a) {
		addrs.addSubnet(link.Masked())
		addrs[link.Addr()] = "the address of appliance " + a.Name
	}
	return addrs
}

func linksOf(a *v1alpha1.Appliance) (links []netip.Prefix) {
	for _, i := range a.Status.Interfaces {
		for _, text := range i.Addresses {
			if link, err := netip.ParsePrefix(text); err == nil {
				links = append(links, link)
			}
		}
	}
	return links
}

// probes sums up what the running appliances have found.
func (f *fleet) probes() ipam.Probes {
	f.mu.Lock()
	defer f.mu.Unlock()
	all := ipam.Probes{Free: make(map[netip.Addr]bool), InUse: make(map[netip.Addr]string)}
	for _, name := range slices.Sorted(maps.Keys(f.appliances)) {
		a := f.appliances[name]
		if !a.Running() || len(a.Status.Interfaces) == 0 { // an object is created before its status is written
			continue
		}
		all.AnyRunning = true
		found := a.Status.AddressProbes
		if found == nil {
			continue
		}
		all.Links = append(all.Links, linksOf(a)...)
		speaks := slices.ContainsFunc(a.Status.BGPPeers, func(p v1alpha1.PeerStatus) bool { return p.State != "refused" })
		all.Layer2, all.Unrouted = true, all.Unrouted || !speaks
		for _, text := range found.Free {
			all.Free[v1alpha1.IP(text).Addr()] = true
		}
		for _, c := range found.Conflicts {
			all.InUse[v1alpha1.IP(c.Address).Addr()] = fmt.Sprintf("%.100s, as appliance %s has found", c.Owner, name)
		}
	}
	return all
}

func (r *services) tick(context.Context) error {
	r.ledger.Tick()
	return nil
}

// tellSkipped makes one Event, since a second one for the same version of an object would only be counted.
func (a api) tellSkipped(object client.Object, plan ipam.Plan) {
	if len(plan.Skipped) > 0 {
		a.event(object, false, ipam.ReasonAddressInUse, strings.Join(plan.Skipped, " "))
	}
}
