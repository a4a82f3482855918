package netdev

import (
	"testing"

	"github.com/vishvananda/netlink"
)

func TestAnUntaggedLinkIsRefusedOnlyForAVLANWhoseTagsItHides(t *testing.T) {
	device := &netlink.LinkAttrs{Name: "eth0", Index: 2}
	vlan := func(parent, id int, protocol netlink.VlanProtocol) netlink.Link {
		return &netlink.Vlan{LinkAttrs: netlink.LinkAttrs{ParentIndex: parent, NetNsID: -1}, VlanId: id, VlanProtocol: protocol}
	}
	for name, c := range map[string]struct {
		hidden  TagOffloads
		vlan    netlink.Link
		refused bool
	}{
		"802.1Q":           {strips8021Q, vlan(2, 20, netlink.VLAN_PROTOCOL_8021Q), true},
		"802.1ad":          {strips8021AD, vlan(2, 20, netlink.VLAN_PROTOCOL_8021AD), true},
		"the other kind":   {strips8021AD, vlan(2, 20, netlink.VLAN_PROTOCOL_8021Q), false},
		"another device's": {stripsTags, vlan(3, 20, netlink.VLAN_PROTOCOL_8021Q), false},
		"only a priority":  {stripsTags, vlan(2, 0, netlink.VLAN_PROTOCOL_8021Q), false},
	} {
		same(t, name, checkCrossing(device, c.hidden, []netlink.Link{c.vlan}) != nil, c.refused)
	}
}
