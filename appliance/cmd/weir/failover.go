package main

import (
	"cmp"
	"time"

	"github.com/weir-lb/weir/ctrl"
)

// showFailover adds a table for VRRP and for flow sync, if they are on.
func showFailover(t *table, s ctrl.Status) {
	if len(s.Groups) > 0 {
		t.row()
		t.row("VRRP", "INTERFACE", "ROLE", "FOR", "PRIORITY", "MASTER", "FROM", "REASON")
	}
	for _, g := range s.Groups {
		master, age := "-", "-"
		if g.Master.IsValid() {
			master = g.Master.String()
		}
		if !g.Since.IsZero() {
			age = since(g.Since)
		}
		t.row(number(g.ID), cmp.Or(g.Interface, "-"), string(g.Role), age, number(g.Priority), master, cmp.Or(g.Origin, "file"), cmp.Or(g.Reason, "-"))
	}

	if s.FlowSync == nil || len(s.FlowSync.Peers) == 0 {
		return
	}
	t.row()
	t.row("FLOW SYNC", "STATE", "BEHIND", "RECEIVED", "REFUSED", "LAST ERROR")
	for _, p := range s.FlowSync.Peers {
		lag := "-"
		if !p.AsOf.IsZero() {
			lag = time.Since(p.AsOf).Round(100 * time.Millisecond).String()
		}
		t.row(p.Address.String(), p.State, lag, number(p.Received), counts(p.Refused), cmp.Or(p.LastError, "-"))
	}
}
