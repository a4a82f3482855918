package main

import (
	"cmp"
	"time"

	"github.com/weir-lb/weir/ctrl"
)

func showGroups(t *table, groups []ctrl.GroupStatus) {
	if len(groups) == 0 {
		return
	}
	t.row()
	t.row("VRRP", "INTERFACE", "ROLE", "FOR", "PRIORITY", "MASTER", "FROM", "REASON")
	for _, g := range groups {
		master := "-"
		if g.Master.IsValid() {
			master = g.Master.String()
		}
		t.row(number(g.ID), cmp.Or(g.Interface, "-"), string(g.Role), age(g.Since), number(g.Priority), master,
			cmp.Or(g.Origin, "file"), cmp.Or(g.Reason, "-"))
	}
}

func showFlowSync(t *table, peers []ctrl.SyncPeerStatus) {
	if len(peers) == 0 {
		return
	}
	t.row()
	t.row("FLOW SYNC", "STATE", "BEHIND", "RECEIVED", "REFUSED", "LAST ERROR")
	for _, p := range peers {
		lag := "-"
		if !p.AsOf.IsZero() {
			lag = time.Since(p.AsOf).Round(100 * time.Millisecond).String()
		}
		t.row(p.Address.String(), p.State, lag, number(p.Received), counts(p.Refused), cmp.Or(p.LastError, "-"))
	}
}
