package admin

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/weir-lb/weir/ctrl"
)

// AllWarnings lists what the log has warned of, and still holds.
func (s Status) AllWarnings() []string {
	var list []string
	add := func(subject string, warnings ...string) {
		for _, warning := range warnings {
			if warning != "" {
				list = append(list, subject+warning)
			}
		}
	}
	add("", s.Warnings...)
	add("", s.DrainUnsaved)
	for _, g := range s.Groups {
		add(fmt.Sprintf("VRRP group %d: ", g.ID), g.Warnings...)
	}
	if s.FlowSync != nil {
		add("flow sync: ", s.FlowSync.Error)
	}
	for _, p := range s.SyncPeers() {
		if p.State != ctrl.SyncCurrent {
			add(fmt.Sprintf("flow sync: cannot follow %s: ", p.Address), p.LastError)
		}
	}
	for _, p := range s.Peers {
		subject := fmt.Sprintf("BGP peer %s: ", p.Address)
		add(subject, p.Warnings...)
		if p.State != ctrl.PeerEstablished {
			add(subject, p.LastError)
		}
	}
	for _, n := range s.Names {
		if len(n.Unanswered) > 0 {
			add("", fmt.Sprintf("cannot look up %s: %s; until DNS answers, drop rules with it match every new %s flow",
				n.Name, cmp.Or(n.Error, "no answer yet"), strings.Join(n.Unanswered, " and ")))
		} else if n.Error != "" {
			add("", fmt.Sprintf("cannot look up %s: %s; its rules have %d addresses", n.Name, n.Error, len(n.Addresses)))
		}
	}
	if s.Express != nil {
		add("the express lane is limited: ", s.Express.Limits...)
	}
	if s.Kubernetes != nil {
		add("", s.Kubernetes.Warnings...)
		for _, p := range s.Kubernetes.Problems {
			add("Not served: "+p.Service+": ", p.Message)
		}
	}
	return slices.Compact(list)
}
