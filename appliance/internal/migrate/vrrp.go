package migrate

import (
	"errors"
	"fmt"
	"math"
	"net/netip"
	"slices"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

func (m *Import) deckhouse() {
	for _, o := range m.all("deckhouse.io", "KeepalivedInstance") {
		k := o.newInstance(o.spec("nodeSelector").pairs())
		for _, f := range o.spec("vrrpInstances").required().items() {
			g := v1alpha1.VRRPInstance{ID: int32(f.at("id").required().number(1, 255)), Interface: interfaceSelector(f.at("interface"))}
			if g.ID == v1alpha1.DefaultVRRPID {
				f.at("id").advise("is also that of Weir's built-in group; give the chart another vrrp.id")
			}
			if preempt := f.at("preempt"); preempt.exists() {
				g.Preempt = new(preempt.flag())
			}
			for _, a := range f.at("virtualIPAddresses").required().items() {
				next := v1alpha1.VirtualIPAddress{Address: a.at("address").required().interfaceAddress()}
				if own := a.at("interface"); !own.blank() {
					next.Interface = new(interfaceSelector(own))
				}
				g.VirtualIPAddresses = append(g.VirtualIPAddresses, next)
			}
			k.Spec.VRRPInstances = append(k.Spec.VRRPInstances, g)
		}
	}
}

// newInstance reads the tolerations too.
func (o *object) newInstance(nodes map[string]string) *v1alpha1.KeepalivedInstance {
	k := &v1alpha1.KeepalivedInstance{Spec: v1alpha1.KeepalivedInstanceSpec{NodeSelector: nodes}}
	k.TypeMeta, k.ObjectMeta = o.head("KeepalivedInstance", "", o.name)
	for _, f := range o.spec("tolerations").items() {
		t := v1alpha1.Toleration{
			Key: f.at("key").text(), Operator: f.at("operator").oneOf("Exists", "Equal"), Value: f.at("value").text(), Effect: f.at("effect").oneOf("NoSchedule", "PreferNoSchedule", "NoExecute"),
		}
		if seconds := f.at("tolerationSeconds"); seconds.exists() {
			t.TolerationSeconds = new(seconds.number(math.MinInt64, math.MaxInt64))
		}
		k.Spec.Tolerations = append(k.Spec.Tolerations, t)
	}
	o.instances = append(o.instances, k)
	return k
}

func interfaceSelector(f *field) v1alpha1.InterfaceSelector {
	return v1alpha1.InterfaceSelector{
		DetectionStrategy: f.at("detectionStrategy").oneOf("Name", "NetworkAddress", "DefaultRoute"), Name: f.at("name").text(), NetworkAddress: f.at("networkAddress").interfaceAddress(),
	}
}

func (f *field) interfaceAddress() v1alpha1.InterfaceAddress {
	return parse(f, func(text string) (v1alpha1.InterfaceAddress, error) {
		if addr, err := netip.ParseAddr(text); err == nil {
			text = fmt.Sprint(addr, "/", addr.BitLen())
		}
		p, err := netip.ParsePrefix(text)
		if err != nil {
			return "", errors.New("is not an address such as 192.168.42.15/32")
		}
		return v1alpha1.InterfaceAddress(p.String()), nil
	})
}

// addGateway makes a VRRP group for an inside gateway's addresses, and returns its id: the highest that the input leaves free.
func (o *object) addGateway(addrs []netip.Addr, nodes map[string]string) int32 {
	g := v1alpha1.VRRPInstance{ID: 254}
	for g.ID > 0 && (g.ID == v1alpha1.DefaultVRRPID || o.hasGroup(g.ID)) {
		g.ID--
	}
	if g.ID == 0 {
		o.root.fail("needs a VRRP group, and the input has taken every id")
	}
	for _, addr := range addrs {
		g.VirtualIPAddresses = append(g.VirtualIPAddresses, v1alpha1.VirtualIPAddress{Address: v1alpha1.InterfaceAddress(fmt.Sprint(addr, "/", addr.BitLen()))})
	}
	o.newInstance(nodes).Spec.VRRPInstances = []v1alpha1.VRRPInstance{g}
	return g.ID
}

func (m *Import) hasGroup(id int32) bool {
	return slices.ContainsFunc(m.instances, func(k *v1alpha1.KeepalivedInstance) bool {
		return slices.ContainsFunc(k.Spec.VRRPInstances, func(g v1alpha1.VRRPInstance) bool { return g.ID == id })
	})
}
