package migrate

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

func (m *Import) convertNATRules() {
	eips := m.take(ovnGroup, "IptablesEIP", "OvnEip")
	for _, o := range eips {
		if kind := o.spec("type").word(); kind == "" || kind == "nat" {
			o.convertEIP()
		}
	}
	for _, o := range m.take(ovnGroup, "IptablesDnatRule", "OvnDnatRule") {
		for _, t := range o.translations() {
			t.outside.addDNAT(o, t.inside)
		}
	}
	for _, o := range m.take(ovnGroup, "RouterLBRule") {
		for _, e := range o.ruleEIPs() {
			e.addLBRule(o)
		}
	}
	for _, o := range m.take(ovnGroup, "IptablesSnatRule", "OvnSnatRule") {
		sources := o.snatSources()
		for _, e := range o.ruleEIPs() {
			e.addEgressSources(sources)
		}
	}
	for _, o := range m.take(ovnGroup, "IptablesFIPRule", "OvnFip") {
		for _, t := range o.translations() {
			if t.outside.hasRules() {
				o.root.lose("its EIP has other rules, and a floating address is one to one, so it is left out")
			} else {
				t.outside.Spec.Floating = &v1alpha1.Floating{Target: v1alpha1.IP(t.inside.String())}
			}
		}
	}
	for _, o := range eips {
		if len(m.elasticIPsFrom(o)) == 0 {
			o.spec().lose("is the address of a router's own port, and no rule uses it")
		}
	}
}

func (m *Import) elasticIPsFrom(o *object) []*elasticIP {
	return filter(m.elasticIPs, func(e *elasticIP) bool { return e.from == o })
}

// convertEIP returns the ElasticIPs of an EIP, which it makes the first time.
func (o *object) convertEIP() []*elasticIP {
	if made := o.elasticIPsFrom(o); len(made) > 0 {
		return made
	}
	return o.addElasticIPs(o.dualStackAddrs())
}

// ruleEIPs returns the ElasticIPs of the EIP that a rule names. If the input lacks that, the rule is left out.
func (o *object) ruleEIPs() []*elasticIP {
	const consequence = "the rule is left out"
	var eip *object
	if o.spec("eip").exists() || o.spec("clusterIP").exists() {
		eip = o.spec("eip").resolve(o.take(ovnGroup, "IptablesEIP"), consequence)
	} else {
		eip = o.spec("ovnEip").required().resolve(o.take(ovnGroup, "OvnEip"), consequence)
	}
	if eip == nil {
		o.spec("clusterIP").loseIfSet("is a rule inside the VPC, where Kubernetes serves it")
		o.spec().markRead()
		return nil
	}
	return eip.convertEIP()
}

type translation struct {
	outside *elasticIP
	inside  netip.Addr
}

// translations pairs the addresses of a rule's EIP with the rule's inside addresses, by family.
func (o *object) translations() (list []translation) {
	inside := o.insideAddrs()
	outside := o.ruleEIPs()
	for _, e := range outside {
		if i := slices.IndexFunc(inside, e.inFamily); i >= 0 {
			list = append(list, translation{e, inside[i]})
		}
	}
	if len(list) == 0 && len(outside) > 0 {
		o.spec().lose("has no inside address in the family of its EIP, so it is left out; " +
			"export it from the cluster, with its status")
	}
	return list
}

// insideAddrs returns the addresses that a rule leads to.
func (o *object) insideAddrs() []netip.Addr {
	addrs := o.spec("internalIP").addrs()
	dualStack := o.dualStackAddrs()
	if !o.spec("eip").exists() { // an iptables rule has its outside addresses under those names
		addrs = append(addrs, dualStack...)
	}
	name := o.spec("ipName").word()
	kind := cmp.Or(o.spec("ipType").word(), "ip")
	for _, other := range o.list(ovnGroup, kind) {
		if other.name == name && len(addrs) == 0 {
			addrs = append(other.dualStackAddrs(), other.spec("ipAddress").addrs()...)
		}
	}
	if name != "" && kind == "ip" && len(addrs) > 0 {
		o.spec("ipName").advise("the pod's present address is used; if that can change, name the pod in the ElasticIP")
	}
	return addrs
}

// snatSources returns the ranges that an SNAT rule translates.
func (o *object) snatSources() []netip.Prefix {
	sources := slices.Concat(
		o.spec("internalCIDR").prefixes(),
		o.specOrStatus("v4IpCidr").prefixes(),
		o.specOrStatus("v6IpCidr").prefixes(),
	)
	if len(sources) == 0 {
		sources = o.spec("vpcSubnet").subnetPrefixes()
		o.spec("ipName").loseIfSet("its address is not in the rule's status; export the rule from the cluster")
	}
	o.spec("vpcSubnet").markRead()
	o.spec("ipName").markRead()
	return sources
}
