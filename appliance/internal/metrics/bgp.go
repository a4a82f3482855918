package metrics

import (
	"cmp"

	"github.com/weir-lb/weir/ctrl"
)

var (
	peerInfo     = gauge("bgp_peer_info", "The state of a peer. Always 1.", "peer", "origin", "state", "bfd")
	sessionUp    = gauge("bgp_session_up", "Whether a session is established.", "peer", "origin")
	sessionDrops = counter("bgp_session_drops", "Ends of an established session.", "peer", "origin")
	bfdUp        = gauge("bgp_bfd_up", "Whether BFD is up, for a peer that asks for it.", "peer", "origin")
	peerRoutes   = gauge("bgp_routes", "Routes to and from a peer.", "peer", "origin", "kind")
	peerError    = gauge("bgp_last_error_timestamp_seconds", "When a session last failed, or 0 if it was never started.",
		"peer", "origin", "error")
	vipAnnounced = gauge("vip_announced", "Whether BGP announces a VIP's address.", "vip", "protocol")
)

func (s scrape) peer(p ctrl.PeerStatus) {
	peer := p.Address.String()
	origin := cmp.Or(p.Origin, "file")
	put(s, peerInfo, 1, peer, origin, p.State, p.BFD)
	put(s, sessionUp, flag(p.State == ctrl.PeerEstablished), peer, origin)
	put(s, sessionDrops, p.Drops, peer, origin)
	if p.BFD != "off" {
		put(s, bfdUp, flag(p.BFD == "up"), peer, origin)
	}
	put(s, peerRoutes, p.Advertised, peer, origin, "advertised")
	put(s, peerRoutes, p.Withheld, peer, origin, "withheld")
	put(s, peerRoutes, p.Received, peer, origin, "received")
	put(s, peerRoutes, p.Imported, peer, origin, "imported")
	if p.LastError != "" {
		put(s, peerError, timestamp(p.LastErrorTime), peer, origin, p.LastError)
	}
}
