package model

import (
	"net/netip"
	"slices"
)

// NoVRRPGroup is the VRRPGroup of a VIP that is to follow none, even on the link of one.
const NoVRRPGroup = -1

// An address that is given without its subnet is taken to be in one of the usual size.
const usualBits4, usualBits6 = 24, 64

// followers checks that each VIP's address follows at most one VRRP group, and that it is clear which.
func (c *checker) followers(config Config) {
	listedIn := make(map[netip.Addr]int)
	ids := make(map[int]bool)
	for _, g := range capped(config.Groups, maxGroups) {
		ids[g.ID] = true
		for _, a := range g.Addrs {
			listedIn[a.Prefix.Addr()] = g.ID
		}
	}

	chosen := make(map[netip.Addr]int)
	for i, v := range config.VIPs {
		c.vip = i
		addr := v.Addr.Addr()
		id := v.VRRPGroup
		switch {
		case id == 0 || id == chosen[addr]:
			continue
		case chosen[addr] != 0:
			c.addf("vrrpInstance", "differs from that of another VIP on %s; an address can follow only one group", addr)
			continue
		case id != NoVRRPGroup && !ids[id]:
			c.addf("vrrpInstance", "%d is the id of none of the vrrpInstances", id)
		case listedIn[addr] != 0 && listedIn[addr] != id && !v.IsElastic():
			c.addf("vrrpInstance", "%s is in the virtualIPAddresses of group %d; remove it there, or this key",
				addr, listedIn[addr])
		}
		chosen[addr] = id
	}

	subnets := groupsBySubnet(config.Groups)
	for i, v := range config.VIPs {
		addr := v.Addr.Addr()
		if listedIn[addr] != 0 || chosen[addr] != 0 {
			continue
		}
		chosen[addr] = NoVRRPGroup // so that each address is checked once
		if near := subnets.near(addr); len(near) > 1 {
			c.vip = i
			c.addf("vrrpInstance", "is required, since %s may be on the link of groups %d and %d; "+
				"write the id of the one that it follows, or none", addr, near[0], near[1])
		}
	}
}

// groupSubnets has the ids of the groups with an address in each subnet.
type groupSubnets map[netip.Prefix][]int

func groupsBySubnet(groups []VRRPGroup) groupSubnets {
	subnets := make(groupSubnets)
	for _, g := range capped(groups, maxGroups) {
		for _, a := range capped(g.Addrs, maxGroupAddrs) {
			subnet := likelySubnet(a.Prefix)
			if !slices.Contains(subnets[subnet], g.ID) {
				subnets[subnet] = append(subnets[subnet], g.ID)
			}
		}
	}
	return subnets
}

func likelySubnet(p netip.Prefix) netip.Prefix {
	switch {
	case !p.IsSingleIP():
		return p.Masked()
	case p.Addr().Is4():
		return netip.PrefixFrom(p.Addr(), usualBits4).Masked()
	}
	return netip.PrefixFrom(p.Addr(), usualBits6).Masked()
}

// near returns the ids of the groups that seem to share a subnet with addr, in order.
func (subnets groupSubnets) near(addr netip.Addr) (ids []int) {
	if len(subnets) == 0 {
		return nil
	}
	for bits := range addr.BitLen() {
		ids = append(ids, subnets[netip.PrefixFrom(addr, bits).Masked()]...)
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}
