// Package groups turns KeepalivedInstances and pools into VRRP groups. It is pure, so the
// controller and all appliances that see the same objects come to the same answer.
package groups

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/spec"
)

// A Group still lacks its password.
type Group struct {
	model.VRRPGroup
	Secret v1alpha1.SecretKey // zero for none
}

// An Instance is a KeepalivedInstance that has been read.
type Instance struct {
	*v1alpha1.KeepalivedInstance
	Groups  []Group                 // those that may run, without their priorities
	Applied []v1alpha1.VRRPInstance // what those were made from
	Refused []Refusal
}

// A Refusal says why one group of an Instance does not run as it is written.
type Refusal struct {
	ID              int
	Reason, Message string
}

// The reasons of a Refusal.
const (
	ReasonInvalid          = "Invalid"
	ReasonDuplicateID      = "DuplicateID"
	ReasonDuplicateAddress = "DuplicateAddress"
)

// Origin returns that of an object's groups.
func Origin(name string) string { return "KeepalivedInstance " + name }

// BuiltIn is the Origin of the pools' group.
const BuiltIn = "AddressPools"

// Read returns the oldest first, and gives each id and address to the first that asks for it.
func Read(objects []*v1alpha1.KeepalivedInstance, builtInID int) (instances []Instance) {
	t := taken{map[int]string{builtInID: "the pools' built-in group, by the chart's vrrp.id"}, make(map[netip.Addr]string)}
	for _, object := range slices.SortedFunc(slices.Values(objects), spec.Older) {
		instance := Instance{KeepalivedInstance: object}
		for _, spec := range object.Spec.VRRPInstances {
			refusal := t.admit(&instance, spec)
			if refusal == nil {
				continue
			}
			instance.Refused = append(instance.Refused, *refusal)
			if i := slices.IndexFunc(object.Status.Applied, func(last v1alpha1.VRRPInstance) bool { return last.ID == spec.ID }); i >= 0 {
				t.admit(&instance, object.Status.Applied[i])
			}
		}
		instances = append(instances, instance)
	}
	return instances
}

// taken names the owner of each id and address.
type taken struct {
	ids   map[int]string
	addrs map[netip.Addr]string
}

func (t taken) admit(instance *Instance, spec v1alpha1.VRRPInstance) *Refusal {
	g, err := readGroup(spec)
	named := slices.DeleteFunc(g.AllAddrs(), netip.Addr.IsLinkLocalUnicast)
	switch i := slices.IndexFunc(named, func(a netip.Addr) bool { return t.addrs[a] != "" }); {
	case t.ids[g.ID] != "":
		return &Refusal{g.ID, ReasonDuplicateID, fmt.Sprintf("the id %d belongs to %s; choose another", g.ID, t.ids[g.ID])}
	case err != nil:
		return &Refusal{g.ID, ReasonInvalid, err.Error()}
	case i >= 0:
		return &Refusal{g.ID, ReasonDuplicateAddress, fmt.Sprintf("%s belongs to %s; choose another", named[i], t.addrs[named[i]])}
	}
	g.Origin = Origin(instance.Name)
	instance.Groups, instance.Applied, t.ids[g.ID] = append(instance.Groups, g), append(instance.Applied, spec), g.Origin
	for _, addr := range named {
		t.addrs[addr] = g.Origin
	}
	return nil
}

func readGroup(spec v1alpha1.VRRPInstance) (g Group, err error) {
	g.ID, g.Version, g.AdvertInterval = int(spec.ID), cmp.Or(int(spec.Version), model.DefaultVRRPVersion), model.DefaultAdvertInterval
	g.Preempt, g.PlainChecksum = spec.Preempt == nil || *spec.Preempt, spec.PseudoHeader != nil && !*spec.PseudoHeader
	g.SNAT, g.UnicastPeers, g.AllowedPeers = v1alpha1.Addrs(spec.SNATAddresses), v1alpha1.Addrs(spec.UnicastPeers), v1alpha1.Addrs(spec.AllowedPeers)
	if ref := spec.PasswordSecretRef; ref != nil {
		g.Secret = ref.Clean()
	}
	if spec.AdvertInterval != "" {
		if g.AdvertInterval, err = model.ParseDuration(string(spec.AdvertInterval)); err != nil {
			return g, fmt.Errorf("advertInterval: %q %w", spec.AdvertInterval, err)
		}
	}
	if g.Interface, err = readInterface(&spec.Interface); err != nil {
		return g, err
	}
	for _, a := range spec.VirtualIPAddresses {
		var addr model.VirtualAddr
		if addr.Prefix, err = prefix(a.Address); err == nil {
			addr.Interface, err = readInterface(a.Interface)
		}
		if err != nil {
			return g, err
		}
		g.Addrs = append(g.Addrs, addr)
	}
	if problems := g.Validate(); len(problems) > 0 {
		return g, problems[0]
	}
	return g, nil
}

func readInterface(s *v1alpha1.InterfaceSelector) (i model.Interface, err error) {
	switch {
	case s == nil:
	case s.DetectionStrategy == "DefaultRoute":
		i.DefaultRoute = true
	case s.DetectionStrategy == "Name" || s.NetworkAddress == "":
		i.Name = strings.TrimSpace(s.Name)
	default:
		i.Network, err = prefix(s.NetworkAddress)
		i.Network = i.Network.Masked()
	}
	return i, err
}

func prefix(text v1alpha1.InterfaceAddress) (netip.Prefix, error) {
	if addr := v1alpha1.IP(text).Addr(); addr.IsValid() {
		return netip.PrefixFrom(addr, addr.BitLen()), nil
	}
	p, err := netip.ParsePrefix(strings.TrimSpace(string(text)))
	if err != nil {
		return p, fmt.Errorf("%q is not an address such as 192.168.42.15/32; write it without leading zeros", text)
	}
	return p, nil
}
