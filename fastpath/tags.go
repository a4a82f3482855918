package fastpath

import (
	"errors"
	"fmt"
	"slices"

	"github.com/vishvananda/netlink"
)

// XDP sees a VLAN tag only while that is in the frame. A frame whose tag was moved
// into metadata looks untagged, and would cross from its VLAN into the untagged one.

// tagOffloads is a set of the features that move tags. Pins store it, so its values are fixed.
type tagOffloads uint

const (
	strips8021Q tagOffloads = 1 << iota
	strips8021AD
	// On a veth it is the sender that keeps the tag out of the frame.
	peerHides8021Q
	peerHides8021AD

	stripsTags    = strips8021Q | strips8021AD
	peerHidesTags = peerHides8021Q | peerHides8021AD
)

var tagFeatures = map[tagOffloads]string{
	strips8021Q:     "rx-vlan-hw-parse",
	strips8021AD:    "rx-vlan-stag-hw-parse",
	peerHides8021Q:  "tx-vlan-hw-insert",
	peerHides8021AD: "tx-vlan-stag-hw-insert",
}

// These get their frames from another device, after the kernel has taken the tag off.
var stackedTypes = []string{"bridge", "macvlan", "macvtap", "ipvlan", "ipvtap", "team", "openvswitch"}

var errStripsTags = errors.New("still removes VLAN tags before XDP sees them")

// hiddenTags returns the kinds of tag that a device hides, whatever Weir asks of it.
func (in *inspector) hiddenTags(device netlink.Link) (hidden tagOffloads) {
	if slices.Contains(stackedTypes, device.Type()) {
		return stripsTags
	}
	for _, kind := range []tagOffloads{strips8021Q, strips8021AD} {
		state := in.offload(device.Attrs().Name, tagFeatures[kind])
		if state.Active && (!state.Available || !state.Requested) {
			hidden |= kind
		}
	}
	return hidden
}

// tagOwners names the devices that have a port's tagOffloads: itself, and its veth peer if that is within reach.
func tagOwners(port netlink.Link) map[tagOffloads]string {
	attrs := port.Attrs()
	owners := map[tagOffloads]string{stripsTags: attrs.Name}
	if port.Type() == "veth" && attrs.NetNsID < 0 {
		if peer, err := netlink.LinkByIndex(attrs.ParentIndex); err == nil {
			owners[peerHidesTags] = peer.Attrs().Name
		}
	}
	return owners
}

// tagOffloadsOn returns those of a port that are on, and might be turned off.
func (in *inspector) tagOffloadsOn(port netlink.Link) (on tagOffloads) {
	for owned, name := range tagOwners(port) {
		for kind, feature := range tagFeatures {
			if kind&owned == 0 {
				continue
			}
			if state := in.offload(name, feature); state.Active && state.Available && state.Requested {
				on |= kind
			}
		}
	}
	return on
}

// setTagOffloads changes each device's in one call, since some drivers accept only both kinds alike.
func (in *inspector) setTagOffloads(port netlink.Link, kinds tagOffloads, on bool) error {
	for owned, name := range tagOwners(port) {
		features := make(map[string]bool)
		for kind, feature := range tagFeatures {
			if kind&owned&kinds != 0 {
				features[feature] = on
			}
		}
		if len(features) == 0 {
			continue
		}
		if err := in.tool.SetFeatures(name, features); err != nil {
			return fmt.Errorf("%s: change its VLAN offloads: %w", name, err)
		}
	}
	return nil
}

// restoreTagOffloads turns on again what Weir turned off, unless the device is gone.
func (in *inspector) restoreTagOffloads(ifindex int, kinds tagOffloads) error {
	port, err := netlink.LinkByIndex(ifindex)
	if isMissing(err) {
		return nil
	} else if err != nil {
		return err
	}
	return in.setTagOffloads(port, kinds, true)
}

// exposeTags has a port leave tags in its frames, and notes in d what to restore.
func (p *workerPool) exposeTags(d *device, w *wiring, port netlink.Link) error {
	on := p.cards.tagOffloadsOn(port)
	if on == 0 {
		return nil
	}
	err := p.resets.during(w.linksOn(d.ifindex), func() error { return p.cards.setTagOffloads(port, on, false) })
	stuck := on & p.cards.hiddenTags(port)
	d.turnedOff |= on &^ stuck
	if err == nil && stuck != 0 && !slices.Contains(stackedTypes, port.Type()) {
		return fmt.Errorf("%s: %w", d.name, errStripsTags)
	}
	return err
}

// vlansOn returns the VLAN devices that lie directly on a device.
func vlansOn(all []netlink.Link, ifindex int) (vlans []*netlink.Vlan) {
	for _, device := range all {
		if vlan, ok := device.(*netlink.Vlan); ok && vlan.ParentIndex == ifindex && vlan.NetNsID < 0 {
			vlans = append(vlans, vlan)
		}
	}
	return vlans
}

// checkCrossing refuses a device as an untagged link if it hides the tags of a VLAN on top of it.
func checkCrossing(device *netlink.LinkAttrs, hidden tagOffloads, all []netlink.Link) error {
	for _, vlan := range vlansOn(all, device.Index) {
		kind := strips8021Q
		if vlan.VlanProtocol == netlink.VLAN_PROTOCOL_8021AD {
			kind = strips8021AD
		}
		if hidden&kind != 0 && vlan.VlanId != 0 {
			problem := fmt.Sprintf("always removes VLAN tags before XDP sees them, so the packets of %s would count as untagged; "+
				"give Weir only VLANs on it, or remove that one", vlan.Name)
			return flaw{device.Name, problem, "ip link delete " + vlan.Name}
		}
	}
	return nil
}

// foreignPeerAdvice returns what to do about a veth that carries VLANs, if its peer is out of Weir's reach.
func foreignPeerAdvice(port netlink.Link) (advice flaw, applies bool) {
	attrs := port.Attrs()
	if port.Type() != "veth" || attrs.NetNsID < 0 {
		return flaw{}, false
	}
	all, _ := listLinks() // without the list there is no advice
	if len(vlansOn(all, attrs.Index))+len(vlansOn(all, attrs.MasterIndex)) == 0 {
		return flaw{}, false
	}
	problem := "carries VLANs, and its veth peer in another namespace may keep their tags from XDP; run this where the peer is"
	return flaw{attrs.Name, problem, "ethtool -K PEER tx-vlan-hw-insert off tx-vlan-stag-hw-insert off"}, true
}
