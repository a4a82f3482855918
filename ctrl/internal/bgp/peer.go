package bgp

import (
	"github.com/osrg/gobgp/v4/api"

	"github.com/weir-lb/weir/ctrl/model"
)

var families = [2]*api.Family{
	ipv4: {Afi: api.Family_AFI_IP, Safi: api.Family_SAFI_UNICAST},
	ipv6: {Afi: api.Family_AFI_IP6, Safi: api.Family_SAFI_UNICAST},
}

// Network control, as routers mark their own sessions.
const trafficClass = 0xc0

// peerOf offers both families, so that the first IPv6 VIP resets nothing.
func peerOf(s model.Session) *api.Peer {
	p := &api.Peer{
		Conf: &api.PeerConf{
			NeighborAddress: s.Addr.String(),
			PeerAsn:         s.ASN,
			LocalAsn:        s.LocalASN,
			AuthPassword:    string(s.Password),
		},
		EbgpMultihop: &api.EbgpMultihop{Enabled: s.Multihop != 0, MultihopTtl: uint32(s.Multihop)},
		Transport:    &api.Transport{IpTos: trafficClass},
		Timers: &api.Timers{Config: &api.TimersConfig{
			HoldTime:               uint64(s.HoldTime.Seconds()),
			KeepaliveInterval:      uint64(s.Keepalive().Seconds()),
			ConnectRetry:           2,
			IdleHoldTimeAfterReset: 1,
		}},
		Bfd: &api.BfdPeerConfig{
			Enabled:                  s.BFD != model.BFD{},
			DetectionMultiplier:      uint32(s.BFD.Multiplier),
			DesiredMinimumTxInterval: uint32(s.BFD.TransmitInterval.Microseconds()),
			RequiredMinimumReceive:   uint32(s.BFD.ReceiveInterval.Microseconds()),
		},
	}
	if s.Source.IsValid() {
		p.Transport.LocalAddress = s.Source.String()
	}
	// GoBGP sets the forwarding bit only as a restarting speaker, and without that a router drops what it has retained.
	// Such a speaker waits for every peer's end-of-RIB. Our routes do not depend on those, so the wait is short.
	if s.RestartTime != 0 {
		p.GracefulRestart = &api.GracefulRestart{
			Enabled:         true,
			RestartTime:     uint32(s.RestartTime.Seconds()),
			LocalRestarting: true,
			DeferralTime:    1,
		}
	}
	for _, f := range families {
		p.AfiSafis = append(p.AfiSafis, &api.AfiSafi{
			Config:            &api.AfiSafiConfig{Family: f, Enabled: true},
			MpGracefulRestart: &api.MpGracefulRestart{Config: &api.MpGracefulRestartConfig{Enabled: s.RestartTime != 0}},
		})
	}
	return p
}
