package bgp

import (
	"cmp"
	"net/netip"
	"strings"
	"time"

	"github.com/osrg/gobgp/v4/api"
)

// PeerStatus is the state of one peer.
type PeerStatus struct {
	Address netip.Addr `json:"address"`
	ASN     uint32     `json:"asn"`
	Origin  string     `json:"origin,omitempty"` // what it was made from, if not from the file
	// State is established, connecting or refused. Since is when it last came up or went down.
	State string    `json:"state"`
	Since time.Time `json:"since,omitzero"`
	Drops uint64    `json:"drops"`
	// BFD is off, unavailable, down, init or up.
	BFD string `json:"bfd"`

	Advertised int `json:"advertised"`
	Withheld   int `json:"withheld"`
	Received   int `json:"received"`
	Imported   int `json:"imported"`

	// Warnings say why routes are Withheld, or BFD is unavailable.
	Warnings      []string  `json:"warnings,omitempty"`
	LastError     string    `json:"lastError,omitempty"`
	LastErrorTime time.Time `json:"lastErrorTime,omitzero"`
}

// The states of a peer.
const (
	Established = "established"
	Connecting  = "connecting"
	Refused     = "refused" // by us, and so not started
)

func (s *Speaker) report(state *State) (list []PeerStatus) {
	live := make(map[string]*api.Peer)
	if s.server != nil {
		add := func(p *api.Peer) { live[p.GetConf().GetNeighborAddress()] = p }
		// If this fails, so has following the state, which has said so.
		_ = s.server.ListPeer(s.server.ctx, &api.ListPeerRequest{}, add)
	}
	for _, n := range state.neighbours() {
		status := PeerStatus{
			Address:   n.Addr,
			ASN:       n.ASN,
			Origin:    n.Origin,
			State:     Refused,
			BFD:       "off",
			LastError: cmp.Or(n.Refusal, s.failure),
		}
		if n.Refusal == "" && s.server != nil && s.server.sessions[n.Addr] != nil {
			s.server.sessions[n.Addr].describe(&status, s.server.events.read(n.Addr), live[n.Addr.String()])
		}
		s.logRefusal(status)
		list = append(list, status)
	}
	return list
}

// logRefusal logs why a peer is refused, unless the last report had the same reason.
func (s *Speaker) logRefusal(status PeerStatus) {
	for _, old := range s.Peers() {
		if old.Address == status.Address && old.Origin == status.Origin && old.LastError == status.LastError {
			return
		}
	}
	if status.State == Refused {
		s.log.Warn("BGP peer is not started",
			"peer", status.Address, "from", cmp.Or(status.Origin, "file"), "reason", status.LastError)
	}
}

// BFD begins at one packet a second.
const bfdStart = 5 * time.Second

func (s *session) describe(status *PeerStatus, h history, live *api.Peer) {
	status.State = Connecting
	status.Since = h.changed
	status.Drops = h.drops
	status.Imported = s.imported
	status.LastError = cmp.Or(status.LastError, h.failure)
	status.LastErrorTime = h.failureAt
	for _, f := range live.GetAfiSafis() {
		status.Received += int(f.GetState().GetReceived())
	}
	s.describeBFD(status, h, live)
	if h.up {
		status.State = Established
		s.describeRoutes(status, h)
	}
}

func (s *session) describeBFD(status *PeerStatus, h history, live *api.Peer) {
	if s.BFD.Multiplier == 0 {
		if s.wantsBFD {
			status.BFD = "unavailable"
			status.Warnings = append(status.Warnings, "BFD is unavailable, "+
				"since the peer is not on the link of one of Weir's interfaces; lower holdTime instead")
		}
		return
	}
	state := cmp.Or(live.GetState().GetBfdState().GetSessionState(), api.BfdSessionState_BFD_SESSION_STATE_DOWN)
	status.BFD = strings.ToLower(strings.TrimPrefix(state.String(), "BFD_SESSION_STATE_"))
	if h.up && status.BFD != "up" && time.Since(h.changed) > bfdStart {
		status.Warnings = append(status.Warnings, "BFD is not up, so a failure would last for holdTime; "+
			"turn it on at the peer, and check that no other program here has UDP port 3784")
	}
}

var nextHopKeys = [2]string{"bgp.ipv4NextHop", "bgp.ipv6NextHop"}

func (s *session) describeRoutes(status *PeerStatus, h history) {
	for f, n := range s.advertised {
		why := ""
		switch {
		case !h.families[f]:
			why = "the peer does not take that family; turn it on there"
		case !s.hops[f].IsValid():
			why = "there is no next hop for them; give the interface an address, or set " + nextHopKeys[f]
		}
		if why == "" {
			status.Advertised += n
		} else if n > 0 {
			status.Withheld += n
			status.Warnings = append(status.Warnings, familyNames[f]+" routes are withheld, since "+why)
		}
	}
}
