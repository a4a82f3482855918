package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/weir-lb/weir/appliance/internal/admin"
	"github.com/weir-lb/weir/ctrl"
)

func peersCommand() *cobra.Command {
	return viewCommand("peers", "List the BGP peers, with their routes and their last error", readPeers, showPeers)
}

func readPeers(ctx context.Context, c admin.Client) ([]ctrl.PeerStatus, error) {
	s, err := c.Status(ctx)
	return s.Peers, err
}

func showPeers(t *table, peers []ctrl.PeerStatus) {
	t.row("PEER", "ASN", "STATE", "FOR", "BFD", "ADVERTISED", "RECEIVED", "IMPORTED", "DROPS", "FROM", "LAST ERROR")
	for _, p := range peers {
		failure := cmp.Or(p.LastError, "-")
		if !p.LastErrorTime.IsZero() {
			failure += " (" + since(p.LastErrorTime) + " ago)"
		}
		t.row(p.Address.String(), fmt.Sprint(p.ASN), p.State, age(p.Since), p.BFD,
			number(p.Advertised), number(p.Received), number(p.Imported), number(p.Drops),
			cmp.Or(p.Origin, "file"), failure)
	}
	for _, p := range peers {
		for _, warning := range p.Warnings {
			t.row()
			t.row(fmt.Sprintf("%s: %s", p.Address, warning))
		}
	}
}
