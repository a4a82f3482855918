package migrate

import (
	"net/netip"
)

const ovnGroup = "kubeovn.io"

func (m *Import) convertKubeOVN() {
	for _, o := range m.take(ovnGroup, "IPPool") {
		convertIPPool(o)
	}
	for _, o := range m.take(ovnGroup, "Vip") {
		for _, e := range o.addElasticIPs(o.dualStackAddrs()) {
			e.Spec.Namespaces = o.spec("namespace").words()
		}
	}
	for _, o := range m.take(ovnGroup, "BgpConf") {
		s := session{
			localASN:        o.spec("localASN"),
			peerASN:         o.spec("peerASN"),
			multihop:        o.spec("ebgpMultiHop").boolean(),
			gracefulRestart: o.spec("gracefulRestart").boolean(),
		}
		addNeighbours(o.spec("neighbours"), s.spec(o.spec()))
	}
	for _, o := range m.list(ovnGroup, "Subnet") {
		skipSubnet(o)
	}
	m.convertNATRules()
	m.convertSwitchRules()
	m.convertNATGateways()
	m.convertEgressGateways()
	m.convertSecurityGroups()
}

func convertIPPool(o *object) {
	p := o.newPool(o.name)
	p.addRanges(o.specOrStatus("ips"))
	if len(p.ranges) > 0 {
		o.spec("ipCount").markRead()
	}
	if names := o.spec("namespaces").words(); len(names) > 0 {
		p.Spec.NamespaceSelector = inNamespaces(names...)
	}
}

// skipSubnet says that a Subnet is not converted. Of its fields, it names only those that filter traffic.
func skipSubnet(o *object) {
	o.taken = true
	o.spec().markRead()
	o.root.advise(podNetwork + "; only its addresses were looked up")
	for _, key := range []string{"acls", "private"} {
		o.spec(key).loseIfSet("filters in the pod network, and is not part of any firewall of Weir's")
	}
}

// dualStackAddrs returns the addresses in the fields v4ip and v6ip. In an IptablesEIP's status, the first is called ip.
func (o *object) dualStackAddrs() []netip.Addr {
	v4 := o.specOrStatus("v4ip")
	if ip := o.status("ip"); ip.exists() && o.spec("v4ip").blank() {
		v4 = ip
	}
	return append(v4.addrs(), o.specOrStatus("v6ip").addrs()...)
}

// subnetPrefixes returns the addresses of the Subnets that f names.
func (f *field) subnetPrefixes() (list []netip.Prefix) {
	for _, name := range f.items() {
		subnet := name.resolve(f.list(ovnGroup, "Subnet"), "its addresses are not let out; add the Subnet")
		if subnet != nil {
			list = append(list, subnet.spec("cidrBlock").prefixes()...)
		}
	}
	return list
}
