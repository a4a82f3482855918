package config

import (
	"net/netip"
	"slices"

	"github.com/weir-lb/weir/appliance/internal/keys"
	"github.com/weir-lb/weir/ctrl/model"
)

type elasticIP struct {
	model.ElasticIP
	policy   model.FlowPolicy
	forwards keys.Node // they need the address
}

var elasticKeys = keys.Mapping[elasticIP]{Name: "elasticIP", Keys: slices.Concat(
	elasticAddressKeys,
	keys.Embed(policyKeys, func(e *elasticIP) *model.FlowPolicy { return &e.policy }),
)}

var elasticAddressKeys = keys.Table[elasticIP]{{
	Name: "address", Required: true,
	Meaning: "The address, which is announced like a VIP.",
	Value:   keys.Field(address, func(e *elasticIP) *netip.Addr { return &e.Addr }),
}, {
	Name:    "floating",
	Meaning: "One-to-one NAT to an inside host, in both directions. It excludes forwards and egress.",
	Value:   keys.Field(floatingKeys, func(e *elasticIP) *model.ElasticIP { return &e.ElasticIP }),
}, {
	Name:    "forwards",
	Meaning: "Ports of the address that lead to backends, as those of a VIP do.",
	Value: keys.Field(keys.Deferred(keys.List(forwardKeys)),
		func(e *elasticIP) *keys.Node { return &e.forwards }),
}, {
	Name:    "egress",
	Meaning: "Source NAT for the flows of inside hosts.",
	Value:   keys.Field(egress, func(e *elasticIP) *model.Egress { return &e.Egress }),
}, {
	Name:    "vrrpInstance",
	Meaning: "The id of the VRRP group whose master alone announces the address.",
	Value:   keys.Field(groupID, func(e *elasticIP) *int { return &e.VRRPGroup }),
}, {
	Name:    "bgpCommunities",
	Meaning: "The communities of the address's route.",
	Value:   keys.Field(communities, func(e *elasticIP) *[]model.Community { return &e.Route.Communities }),
}, {
	Name:    "bgpPeers",
	Meaning: "The only peers that hear the address's route.",
	Value:   keys.Field(keys.Set(address), func(e *elasticIP) *[]netip.Addr { return &e.Route.Peers }),
}}

var floatingKeys = keys.Mapping[model.ElasticIP]{Keys: keys.Table[model.ElasticIP]{{
	Name: "target", Required: true,
	Meaning: "The inside host's address.",
	Value:   keys.Field(address, func(e *model.ElasticIP) *netip.Addr { return &e.Floating }),
}}}

var egress = keys.Switch(egressKeys, func(e *model.Egress) *bool { return &e.On })

var egressKeys = keys.Mapping[model.Egress]{Strict: true, Keys: keys.Table[model.Egress]{{
	Name: "sourceCIDRs", Required: true,
	Meaning: "The hosts whose TCP, UDP and pings leave from the address.",
	Value:   keys.Field(keys.NonEmptySet(subnet), func(e *model.Egress) *[]netip.Prefix { return &e.Sources }),
}, {
	Name:    "destinationCIDRs",
	Meaning: "The only destinations to which that applies.",
	Value:   keys.Field(keys.NonEmptySet(subnet), func(e *model.Egress) *[]netip.Prefix { return &e.Destinations }),
}}}
