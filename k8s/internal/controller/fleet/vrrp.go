package fleet

import (
	"cmp"
	"slices"
	"time"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

// A Role is an appliance's part in a VRRP group, as of its last heartbeat.
type Role struct {
	Appliance string
	Heartbeat time.Time
	v1alpha1.VRRPRole
}

// Roles returns the roles of the running appliances in one group. The highest priority comes first.
func (f *Fleet) Roles(origin string, id int32) (roles []Role) {
	for _, a := range f.Running() {
		for _, r := range a.Status.VRRP {
			if r.Origin == origin && r.ID == id {
				roles = append(roles, Role{a.Name, a.Status.Heartbeat.Time, r})
			}
		}
	}
	slices.SortStableFunc(roles, func(a, b Role) int { return cmp.Compare(b.Priority, a.Priority) })
	return roles
}

// RunsGroup reports whether any running appliance takes part in a VRRP group.
func (f *Fleet) RunsGroup(id int32) bool {
	return slices.ContainsFunc(f.Running(), func(a *v1alpha1.Appliance) bool { return slices.Contains(groupsOf(a), id) })
}

// groupsOf lists the VRRP groups of an appliance, which has none unless it runs.
func groupsOf(a *v1alpha1.Appliance) (ids []int32) {
	if !running(a) {
		return nil
	}
	for _, r := range a.Status.VRRP {
		ids = append(ids, r.ID)
	}
	return ids
}
