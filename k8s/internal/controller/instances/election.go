package instances

import (
	"fmt"
	"slices"
	"strings"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/controller/fleet"
)

// An election is the outcome of VRRP in one group, as the appliances report it.
type election struct {
	v1alpha1.VRRPInstanceStatus
	reason, message string // empty if the group has exactly one master
}

func summarize(id int32, roles []fleet.Role) election {
	var (
		e       election
		masters []fleet.Role
		whyIdle []string
	)
	for _, r := range roles {
		switch r.Role {
		case "master":
			masters = append(masters, r)
		case "backup":
			e.Backups = append(e.Backups, r.Appliance)
		default:
			whyIdle = append(whyIdle, fmt.Sprintf(" Appliance %s: %s.", r.Appliance, r.Reason))
		}
	}
	var names []string
	for _, m := range masters {
		if !superseded(m, masters) {
			names = append(names, m.Appliance)
		}
	}
	e.ID = id
	e.Master = strings.Join(names, ",")

	switch {
	case len(roles) == 0:
		e.reason = "NoAppliance"
		e.message = fmt.Sprintf("No running appliance takes part in group %d; see nodeSelector and tolerations.", id)
	case len(names) == 0:
		e.reason = "NoMaster"
		e.message = fmt.Sprintf("No appliance is master of group %d.%s", id, strings.Join(whyIdle, ""))
	case len(names) > 1: // split brain
		e.reason = "SeveralMasters"
		e.message = fmt.Sprintf("The masters of group %d do not hear each other; let IP protocol 112 pass between "+
			"them, or set unicastPeers.", id)
	}
	return e
}

// superseded reports whether another appliance has become master since m last reported.
// An appliance that has died goes on showing its role until its heartbeat times out.
func superseded(m fleet.Role, masters []fleet.Role) bool {
	return slices.ContainsFunc(masters, func(other fleet.Role) bool {
		return other.Since.After(m.Since.Time) && !m.Heartbeat.After(other.Since.Time)
	})
}
