package model

import "reflect"

// A Change carries the whole value of everything that changed.
type Change struct {
	Node    *Node
	Routes  *[]Route
	VIPs    []VIP
	Removed []Key
}

// Diff returns the Change that leads from old to next.
func Diff(old, next Config) Change {
	var change Change
	if !reflect.DeepEqual(old.Node, next.Node) {
		change.Node = &next.Node
	}
	left := make(map[Key]*VIP, len(old.VIPs))
	for i := range old.VIPs {
		left[old.VIPs[i].Key] = &old.VIPs[i]
	}
	for i := range next.VIPs {
		vip := &next.VIPs[i]
		if !reflect.DeepEqual(left[vip.Key], vip) {
			change.VIPs = append(change.VIPs, *vip)
		}
		delete(left, vip.Key)
	}
	for key := range left {
		change.Removed = append(change.Removed, key)
	}
	return change
}
