package migrate

import (
	"cmp"
	"strings"
)

const (
	podNetwork = "belongs to the pod network, which is not Weir's"
	placement  = "places a workload, and Weir's appliances are already running"
	inFile     = "is for the whole appliance in Weir; set it under bgp in the file"
	atAvi      = "names something in the Avi controller, which Weir cannot read"
)

// These are in lower case.
var (
	kindReasons = map[string]string{
		"ip": podNetwork, "vpc": podNetwork, "vpcdns": podNetwork, "vlan": podNetwork, "providernetwork": podNetwork,
		"evpnconf": "Weir does not speak EVPN", "dnsnameresolver": "is a cache; list the name in a firewall rule",
		"secret":    "Secrets are never shown; copy it to Weir's namespace yourself",
		"configmap": "if this is MetalLB's old configuration, have MetalLB convert it to resources first",
	}
	keyReasons = map[string]string{
		"vpc": podNetwork, "subnet": podNetwork, "attachsubnets": podNetwork, "internalsubnet": podNetwork, "internalsubnets": podNetwork, "internalcidrs": podNetwork, "routes": podNetwork,
		"externalsubnet": "Weir's appliances use their own interfaces", "externalsubnets": "Weir's appliances use their own interfaces",
		"macaddress": "Weir answers with the appliance's MAC address", "evpnconf": "Weir does not speak EVPN", "bfd": "Weir's gateway fails over by VRRP",
		"replicas": placement, "affinity": placement, "image": placement, "resources": placement, "priorityclassname": placement, "podantiaffinity": placement, "segroup": placement,
		"routerid": inFile, "localpref": inFile, "connecttime": "Weir's time between attempts is fixed", "aspathprepend": "is for a whole peer in Weir; set prepend on the BGPPeer",
		"echomode": "Weir's BFD has no echo mode", "echointerval": "Weir's BFD has no echo mode", "passivemode": "Weir's BFD is always active", "minimumttl": "Weir's BFD is single-hop",
		"nodeselectors": "Weir's appliances announce, not the nodes; see BGPPeer's nodeSelector, and AddressPool's keepalivedInstance",
		"interfaces":    "Weir answers on the interface whose subnet has the address", "l7settings": "Weir works at layer 4",
		"priority": "Weir tries the pools that have a namespaceSelector first, and then by name",
	}
)

// reasonFor says why a field that nothing has read is not carried over.
func reasonFor(f *field) string {
	key := strings.ToLower(f.key)
	if f.group == akoGroup && strings.HasSuffix(strings.TrimSuffix(key, "s"), "ref") {
		return atAvi
	}
	return cmp.Or(keyReasons[key], "Weir has no such setting")
}
