package migrate

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

const ovnGroup = "kubeovn.io"

// An elastic is an ElasticIP in the making.
type elastic struct {
	v1alpha1.ElasticIP
	from *object
	addr netip.Addr // zero if it is yet to be given one
}

func (e *elastic) fits(addr netip.Addr) bool { return addr.Is6() == e.addr.Is6() }

func (e *elastic) hasRules() bool {
	return e.Spec.Floating != nil || e.Spec.Egress != nil || len(e.Spec.Forwards) > 0
}

// addElastics makes one for each family, and at least one.
func (o *object) addElastics(addrs []netip.Addr) (list []*elastic) {
	if len(addrs) == 0 {
		addrs = append(addrs, netip.Addr{})
		o.root.advise("has no address yet, so it gets one from a pool of Weir's")
	}
	for i, addr := range addrs {
		e := &elastic{from: o, addr: addr}
		e.TypeMeta, e.ObjectMeta = o.head("ElasticIP", "", o.name+[]string{"", "-v6"}[min(i, 1)])
		if addr.IsValid() {
			e.Spec.Address = v1alpha1.IP(addr.String())
			o.adopt(func() *pool {
				p := o.sharedPool("kube-ovn")
				p.Spec.NamespaceSelector = inNamespaces() // it is for ElasticIPs alone
				return p
			}, addr)
		}
		list = append(list, e)
	}
	o.elastics = append(o.elastics, list...)
	return list
}

// both returns the addresses in the fields v4ip and v6ip.
func (o *object) both() []netip.Addr {
	return append(o.known("v4ip", map[bool]string{true: "ip", false: "v4ip"}[o.status("ip").exists()]).addrs(), o.known("v6ip", "v6ip").addrs()...)
}

func (m *Import) kubeOVN() {
	for _, o := range m.all(ovnGroup, "IPPool") {
		p := o.newPool(o.name)
		if p.addAll(o.known("ips", "ips")); len(p.ranges) > 0 {
			o.spec("ipCount").read = true
		}
		if names := o.spec("namespaces").words(); len(names) > 0 {
			p.Spec.NamespaceSelector = inNamespaces(names...)
		}
	}
	for _, o := range m.all(ovnGroup, "Vip") {
		for _, e := range o.addElastics(o.both()) {
			e.Spec.Namespaces = o.spec("namespace").words()
		}
	}
	for _, o := range m.all(ovnGroup, "BgpConf") {
		f := o.spec()
		addNeighbours(f.at("neighbours"), session(f, f.at("localASN"), f.at("peerASN"), f.at("ebgpMultiHop").flag(), f.at("gracefulRestart").flag()))
	}
	for _, o := range m.context(ovnGroup, "Subnet") {
		o.handled, o.spec().read = true, true
		o.root.advise(podNetwork + "; only its addresses were looked up")
		for _, key := range []string{"acls", "private"} {
			o.spec(key).lose("filters in the pod network, and is not part of any firewall of Weir's")
		}
	}
	m.natRules()
	m.switchRules()
	m.natGateways()
	m.egressGateways()
	m.securityGroups()
}

// eip returns the ElasticIPs of the EIP that a rule names, or leaves the rule out.
func (o *object) eip() []*elastic {
	name, kind := o.spec("eip"), "IptablesEIP"
	if !name.exists() && !o.spec("clusterIP").exists() {
		name, kind = o.spec("ovnEip").required(), "OvnEip"
	}
	eip := name.named(o.all(ovnGroup, kind), "the rule is left out")
	if eip == nil {
		o.spec("clusterIP").lose("is a rule inside the VPC, where Kubernetes serves it")
		o.spec().read = true
		return nil
	}
	return eip.own()
}

// own returns the ElasticIPs of an EIP, which it makes the first time.
func (o *object) own() []*elastic {
	if made := slices.DeleteFunc(slices.Clone(o.elastics), func(e *elastic) bool { return e.from != o }); len(made) > 0 {
		return made
	}
	return o.addElastics(o.both())
}

func (m *Import) natRules() {
	eips := m.all(ovnGroup, "IptablesEIP", "OvnEip")
	for _, o := range eips {
		if cmp.Or(o.spec("type").word(), "nat") == "nat" {
			o.own()
		}
	}
	for _, o := range m.all(ovnGroup, "IptablesDnatRule", "OvnDnatRule") {
		o.each(o.inside(), func(e *elastic, to netip.Addr) { e.forwardTo(o, to) })
	}
	for _, o := range m.all(ovnGroup, "RouterLBRule") {
		for _, e := range o.eip() {
			e.balance(o)
		}
	}
	for _, o := range m.all(ovnGroup, "IptablesSnatRule", "OvnSnatRule") {
		sources := slices.Concat(o.spec("internalCIDR").prefixes(), o.known("v4IpCidr", "v4IpCidr").prefixes(), o.known("v6IpCidr", "v6IpCidr").prefixes())
		if len(sources) == 0 {
			sources = o.spec("vpcSubnet").subnets()
			o.spec("ipName").lose("its address is not in the rule's status; export the rule from the cluster")
		}
		o.spec("vpcSubnet").read, o.spec("ipName").read = true, true
		for _, e := range o.eip() {
			e.letOut(sources)
		}
	}
	for _, o := range m.all(ovnGroup, "IptablesFIPRule", "OvnFip") {
		o.each(o.inside(), func(e *elastic, to netip.Addr) {
			if e.hasRules() {
				o.root.note("its EIP has other rules, and a floating address is one to one, so it is left out")
			} else {
				e.Spec.Floating = &v1alpha1.Floating{Target: v1alpha1.IP(to.String())}
			}
		})
	}
	for _, o := range eips {
		if !slices.ContainsFunc(m.elastics, func(e *elastic) bool { return e.from == o }) {
			o.spec().note("is the address of a router's own port, and no rule uses it")
		}
	}
}

// each pairs the addresses of a rule's EIP with its inside ones.
func (o *object) each(inside []netip.Addr, f func(*elastic, netip.Addr)) {
	elastics, paired := o.eip(), false
	for _, e := range elastics {
		if i := slices.IndexFunc(inside, e.fits); i >= 0 {
			paired = true
			f(e, inside[i])
		}
	}
	if !paired && len(elastics) > 0 {
		o.spec().note("has no inside address in the family of its EIP, so it is left out; export it from the cluster, with its status")
	}
}

// inside returns the addresses that a rule leads to.
func (o *object) inside() []netip.Addr {
	addrs := append(o.spec("internalIP").addrs(), o.both()...)
	if o.spec("eip").exists() { // whose status has the outside addresses under those names
		addrs = o.spec("internalIP").addrs()
	}
	name, kind := o.spec("ipName").word(), cmp.Or(o.spec("ipType").word(), "ip")
	for _, other := range o.context(ovnGroup, kind) {
		if other.name == name && len(addrs) == 0 {
			addrs = append(other.both(), other.spec("ipAddress").addrs()...)
		}
	}
	if name != "" && kind == "ip" && len(addrs) > 0 {
		o.spec("ipName").advise("the pod's present address is used; if that can change, name the pod in the ElasticIP")
	}
	return addrs
}

// subnets returns the addresses of the Subnets that f names.
func (f *field) subnets() (list []netip.Prefix) {
	for _, name := range f.items() {
		if subnet := name.named(f.context(ovnGroup, "Subnet"), "its addresses are not let out; add the Subnet"); subnet != nil {
			list = append(list, subnet.spec("cidrBlock").prefixes()...)
		}
	}
	return list
}

func (e *elastic) letOut(sources []netip.Prefix) {
	for _, p := range sources {
		if source := v1alpha1.Subnet(p.String()); e.fits(p.Addr()) {
			if e.Spec.Egress = cmp.Or(e.Spec.Egress, new(v1alpha1.Egress)); !slices.Contains(e.Spec.Egress.SourceCIDRs, source) {
				e.Spec.Egress.SourceCIDRs = append(e.Spec.Egress.SourceCIDRs, source)
			}
		}
	}
}
