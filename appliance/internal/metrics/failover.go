package metrics

import (
	"cmp"
	"strconv"

	"github.com/weir-lb/weir/ctrl"
)

var (
	groupInfo = gauge("vrrp_info", "The appliance's role in a group. Always 1.",
		"group", "interface", "origin", "role")
	groupMaster    = gauge("vrrp_master", "Whether the appliance is a group's master.", "group", "interface", "origin")
	groupTakeovers = counter("vrrp_takeovers", "Times that it has become master.", "group", "interface", "origin")
	groupIgnored   = counter("vrrp_ignored_adverts", "Adverts with the group's id that were not believed.",
		"group", "interface", "origin")

	syncSubscribers = gauge("flow_sync_subscribers", "Peers that get this appliance's flows.")
	syncRejected    = counter("flow_sync_turned_away", "Connections that could not show the key.")
	syncCurrent     = gauge("flow_sync_current", "Whether all of a peer's flows are here.", "peer")
	syncAsOf        = gauge("flow_sync_current_timestamp_seconds", "When that was last so.", "peer")
	syncReceived    = counter("flow_sync_received", "News of flows from a peer.", "peer")
	syncRefused     = counter("flow_sync_refused", "Flows of a peer that were left out.", "peer", "reason")
)

func (s scrape) groups(groups []ctrl.GroupStatus) {
	seen := make(map[[3]string]bool)
	for _, g := range groups {
		labels := [3]string{strconv.Itoa(g.ID), g.Interface, cmp.Or(g.Origin, "file")}
		if seen[labels] { // an IPv6 group may have the id of an IPv4 one
			labels[0] += "/2"
		}
		if seen[labels] {
			continue
		}
		seen[labels] = true
		put(s, groupInfo, 1, append(labels[:], string(g.Role))...)
		put(s, groupMaster, flag(g.Role == ctrl.Master), labels[:]...)
		put(s, groupTakeovers, g.Takeovers, labels[:]...)
		put(s, groupIgnored, g.Ignored, labels[:]...)
	}
}

func (s scrape) flowSync(status *ctrl.SyncStatus) {
	if status == nil {
		return
	}
	put(s, syncSubscribers, status.Subscribers)
	put(s, syncRejected, status.Rejected)
	for _, p := range status.Peers {
		peer := p.Address.String()
		put(s, syncCurrent, flag(p.State == ctrl.SyncCurrent), peer)
		put(s, syncAsOf, timestamp(p.AsOf), peer)
		put(s, syncReceived, p.Received, peer)
		for reason, n := range p.Refused {
			put(s, syncRefused, n, peer, reason)
		}
	}
}
