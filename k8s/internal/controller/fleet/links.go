package fleet

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/ipam"
)

// LinksOf returns an appliance's addresses, each with the length of its subnet.
func LinksOf(a *v1alpha1.Appliance) (links []netip.Prefix) {
	for _, i := range a.Status.Interfaces {
		for _, text := range i.Addresses {
			if link, err := netip.ParsePrefix(text); err == nil {
				links = append(links, link)
			}
		}
	}
	return links
}

// Links returns the addresses of all appliances, running or not, in order.
func (f *Fleet) Links() (links []netip.Prefix) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, a := range f.appliances {
		links = append(links, LinksOf(a)...)
	}
	slices.SortFunc(links, netip.Prefix.Compare)
	return links
}

// Probes sums up what the running appliances have found by duplicate address detection.
func (f *Fleet) Probes() ipam.Probes {
	all := ipam.Probes{Free: make(map[netip.Addr]bool), InUse: make(map[netip.Addr]string)}
	for _, a := range f.Running() {
		if len(a.Status.Interfaces) == 0 { // an object is created before its status is written
			continue
		}
		all.AnyRunning = true
		found := a.Status.AddressProbes
		if found == nil {
			continue
		}
		all.Links = append(all.Links, LinksOf(a)...)
		all.Layer2 = true
		if !speaksBGP(a) {
			all.Unrouted = true
		}
		for _, text := range found.Free {
			all.Free[v1alpha1.IP(text).Addr()] = true
		}
		for _, c := range found.Conflicts {
			all.InUse[v1alpha1.IP(c.Address).Addr()] = fmt.Sprintf("%.100s, as appliance %s has found", c.Owner, a.Name)
		}
	}
	return all
}
