package migrate

import (
	"errors"
	"net/netip"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

func (m *Import) convertDeckhouse() {
	for _, o := range m.take("deckhouse.io", "KeepalivedInstance") {
		k := o.newKeepalivedInstance(o.spec("nodeSelector").pairs())
		for _, f := range o.spec("vrrpInstances").required().items() {
			k.Spec.VRRPInstances = append(k.Spec.VRRPInstances, f.vrrpInstance())
		}
	}
}

func (f *field) vrrpInstance() v1alpha1.VRRPInstance {
	g := v1alpha1.VRRPInstance{
		ID:        int32(f.at("id").required().number(1, 255)),
		Interface: f.at("interface").interfaceSelector(),
	}
	if g.ID == v1alpha1.DefaultVRRPID {
		f.at("id").advise("is also that of Weir's built-in group; give the chart another vrrp.id")
	}
	if preempt := f.at("preempt"); preempt.exists() {
		g.Preempt = new(preempt.boolean())
	}
	for _, item := range f.at("virtualIPAddresses").required().items() {
		a := v1alpha1.VirtualIPAddress{Address: parse(item.at("address").required(), parseInterfaceAddress)}
		if own := item.at("interface"); !own.blank() {
			a.Interface = new(own.interfaceSelector())
		}
		g.VirtualIPAddresses = append(g.VirtualIPAddresses, a)
	}
	return g
}

func (f *field) interfaceSelector() v1alpha1.InterfaceSelector {
	return v1alpha1.InterfaceSelector{
		DetectionStrategy: f.at("detectionStrategy").oneOf("Name", "NetworkAddress", "DefaultRoute"),
		Name:              f.at("name").text(),
		NetworkAddress:    parse(f.at("networkAddress"), parseInterfaceAddress),
	}
}

func parseInterfaceAddress(text string) (v1alpha1.InterfaceAddress, error) {
	if addr, err := netip.ParseAddr(text); err == nil {
		text = string(hostPrefix(addr))
	}
	p, err := netip.ParsePrefix(text)
	if err != nil {
		return "", errors.New("is not an address such as 192.168.42.15/32")
	}
	return v1alpha1.InterfaceAddress(p.String()), nil
}
