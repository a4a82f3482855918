package config

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir-lb/weir/appliance/internal/keys"
	"github.com/weir-lb/weir/ctrl/model"
)

type bgpBlock struct {
	model.BGP
	enabled bool
	peers   []peer
}

var bgpKeys = keys.Mapping[bgpBlock]{Finish: finishBGP, Keys: keys.Table[bgpBlock]{{
	Name: "enabled", Default: "true",
	Meaning: "false turns BGP off, and keeps the rest of the block for later.",
	Value:   keys.Field(boolean, func(b *bgpBlock) *bool { return &b.enabled }),
}, {
	Name:    "asn",
	Meaning: "The appliance's AS number. It is required while BGP is enabled.",
	Value:   keys.Field(asn, func(b *bgpBlock) *uint32 { return &b.ASN }),
}, {
	Name:    "routerId",
	Meaning: "The BGP identifier. The default is an interface's IPv4 address.",
	Value:   keys.Field(address, func(b *bgpBlock) *netip.Addr { return &b.RouterID }),
}, {
	Name:    "ipv4NextHop",
	Meaning: "The next hop of IPv4 routes. The default is the address on the peer's link.",
	Value:   keys.Field(address, func(b *bgpBlock) *netip.Addr { return &b.IPv4NextHop }),
}, {
	Name:    "ipv6NextHop",
	Meaning: "The next hop of IPv6 routes. The default is the address on the peer's link.",
	Value:   keys.Field(address, func(b *bgpBlock) *netip.Addr { return &b.IPv6NextHop }),
}, {
	Name:    "communities",
	Meaning: "The communities of every route, such as 65001:7, 65001:1:7 or no-export.",
	Value:   keys.Field(communities, func(b *bgpBlock) *[]model.Community { return &b.Communities }),
}, {
	Name: "localPref", Default: fmt.Sprint(model.DefaultLocalPref),
	Meaning: "The local preference, for peers in our own AS.",
	Value:   keys.Field(unsigned, func(b *bgpBlock) *uint32 { return &b.LocalPref }),
}, {
	Name: "drainDelay", Default: model.DefaultDrainDelay.String(),
	Meaning: "How long a draining appliance asks peers to prefer other routes, before it withdraws its own.",
	Value:   keys.Field(seconds, func(b *bgpBlock) *time.Duration { return &b.DrainDelay }),
}, {
	Name:    "aggregates",
	Meaning: "Prefixes to announce for the VIPs within them.",
	Value:   keys.Field(keys.List(aggregateKeys), func(b *bgpBlock) *[]model.Aggregate { return &b.Aggregates }),
}, {
	Name:    "peers",
	Meaning: "The routers to which Weir connects.",
	Value:   keys.Field(keys.List(peerKeys), func(b *bgpBlock) *[]peer { return &b.peers }),
}}}

func finishBGP(m keys.Fields, b *bgpBlock) {
	for i, p := range b.peers {
		// The validator refuses more than MaxPeers, so a huge list need not take quadratic time here.
		if slices.ContainsFunc(b.peers[:min(i, model.MaxPeers)], p.duplicates) {
			m.Report(fmt.Sprintf("peers[%d].address", i),
				fmt.Sprintf("%s is listed twice; keep one, or give the two different nodes", p.Addr))
		}
	}
	if b.enabled {
		m.Require("asn")
	}
}

var aggregateKeys = keys.Mapping[model.Aggregate]{Name: "aggregate", Keys: keys.Table[model.Aggregate]{{
	Name: "prefix", Required: true,
	Meaning: "The prefix to announce.",
	Value:   keys.Field(subnet, func(a *model.Aggregate) *netip.Prefix { return &a.Prefix }),
}, {
	Name: "suppressSpecifics", Default: "false",
	Meaning: "Withholds the routes of the addresses within the prefix.",
	Value:   keys.Field(boolean, func(a *model.Aggregate) *bool { return &a.SuppressSpecifics }),
}, {
	Name:    "communities",
	Meaning: "The communities of the aggregate.",
	Value:   keys.Field(communities, func(a *model.Aggregate) *[]model.Community { return &a.Communities }),
}, {
	Name:    "peers",
	Meaning: "The only peers that hear the aggregate.",
	Value:   keys.Field(keys.Set(address), func(a *model.Aggregate) *[]netip.Addr { return &a.Peers }),
}}}

type peer struct {
	model.Peer
	passwordFile string
	bfd          bool
	nodes        []string // in lower case; empty for all appliances
}

// isOn reports whether the appliance of that name has the peer.
func (p peer) isOn(node string) bool {
	return len(p.nodes) == 0 || slices.Contains(p.nodes, strings.ToLower(node))
}

// duplicates reports whether some appliance would have both peers at one address.
func (p peer) duplicates(other peer) bool {
	if !p.Addr.IsValid() || p.Addr != other.Addr {
		return false
	}
	return len(p.nodes) == 0 || slices.ContainsFunc(p.nodes, other.isOn)
}

var peerKeys = keys.Mapping[peer]{Name: "peer", Finish: finishPeer, Keys: keys.Table[peer]{{
	Name: "address", Required: true,
	Meaning: "The router's address.",
	Value:   keys.Field(address, func(p *peer) *netip.Addr { return &p.Addr }),
}, {
	Name: "asn", Required: true,
	Meaning: "The router's AS number.",
	Value:   keys.Field(asn, func(p *peer) *uint32 { return &p.ASN }),
}, {
	Name:    "localASN",
	Meaning: "The AS that this peer sees. The default is bgp.asn.",
	Value:   keys.Field(asn, func(p *peer) *uint32 { return &p.LocalASN }),
}, {
	Name:    "sourceAddress",
	Meaning: "The address from which the session comes. It is also the next hop in its family.",
	Value:   keys.Field(address, func(p *peer) *netip.Addr { return &p.Source }),
}, {
	Name:    "multihop",
	Meaning: "The TTL, for an external peer beyond a router.",
	Value:   keys.Field(integer, func(p *peer) *int { return &p.Multihop }),
}, {
	Name:    "password",
	Meaning: "The password for TCP MD5.",
	Value:   keys.Field(password, func(p *peer) *model.Secret { return &p.Password }),
}, {
	Name:    "passwordFile",
	Meaning: "A file with the TCP MD5 password. A reload reads it again.",
	Value:   keys.Field(text, func(p *peer) *string { return &p.passwordFile }),
}, {
	Name: "holdTime", Default: model.DefaultHoldTime.String(),
	Meaning: "How long the peer may be silent.",
	Value:   keys.Field(seconds, func(p *peer) *time.Duration { return &p.HoldTime }),
}, {
	Name:    "keepaliveTime",
	Meaning: "The time between keepalives. The default is a third of the hold time.",
	Value:   keys.Field(seconds, func(p *peer) *time.Duration { return &p.KeepaliveTime }),
}, {
	Name:    "gracefulRestart",
	Meaning: "Asks the peer to keep the routes while Weir restarts.",
	Value:   keys.Field(restartTime, func(p *peer) *time.Duration { return &p.RestartTime }),
}, {
	Name: "bfd", Default: "false",
	Meaning: "Detects a failed peer or link by BFD.",
	Value:   keys.Field(boolean, func(p *peer) *bool { return &p.bfd }),
}, {
	Name: "bfdTimers", Default: "{}",
	Meaning: "The timing of BFD.",
	Value:   keys.Field(bfdKeys, func(p *peer) *model.BFD { return &p.BFD }),
}, {
	Name: "prepend", Default: "0",
	Meaning: "How many more times our AS is added to the path.",
	Value:   keys.Field(integer, func(p *peer) *int { return &p.Prepend }),
}, {
	Name:    "import",
	Meaning: "The ranges within which the peer's routes are used to reach backends.",
	Value:   keys.Field(keys.Set(subnet), func(p *peer) *[]netip.Prefix { return &p.Import }),
}, {
	Name:    "nodes",
	Meaning: "The names of the appliances that have this peer. The default is all.",
	Value:   keys.Field(keys.Set(nodeName), func(p *peer) *[]string { return &p.nodes }),
}}}

func finishPeer(m keys.Fields, p *peer) {
	if !p.bfd {
		p.BFD = model.BFD{}
		if m.Has("bfdTimers") {
			m.Report("bfdTimers", "has no effect without bfd: true")
		}
	}
	checkPassword(m, p.Password, p.passwordFile)
}

var bfdKeys = keys.Mapping[model.BFD]{Keys: keys.Table[model.BFD]{{
	Name: "transmitInterval", Default: model.DefaultBFD().TransmitInterval.String(),
	Meaning: "The time between the packets that Weir sends.",
	Value:   keys.Field(duration, func(b *model.BFD) *time.Duration { return &b.TransmitInterval }),
}, {
	Name: "receiveInterval", Default: model.DefaultBFD().ReceiveInterval.String(),
	Meaning: "The shortest time that Weir accepts between the peer's packets.",
	Value:   keys.Field(duration, func(b *model.BFD) *time.Duration { return &b.ReceiveInterval }),
}, {
	Name: "multiplier", Default: fmt.Sprint(model.DefaultBFD().Multiplier),
	Meaning: "How many packets in a row must be lost for the session to go down.",
	Value:   keys.Field(between(2, 255), func(b *model.BFD) *int { return &b.Multiplier }),
}}}

type gracefulRestart struct {
	enabled bool
	time    time.Duration
}

var restartKeys = keys.Mapping[gracefulRestart]{Finish: finishRestart, Keys: keys.Table[gracefulRestart]{{
	Name: "enabled", Default: "true",
	Meaning: "false turns graceful restart off.",
	Value:   keys.Field(boolean, func(g *gracefulRestart) *bool { return &g.enabled }),
}, {
	Name: "restartTime", Default: model.DefaultRestartTime.String(),
	Meaning: "How long the peer keeps the routes.",
	Value:   keys.Field(seconds, func(g *gracefulRestart) *time.Duration { return &g.time }),
}}}

func finishRestart(m keys.Fields, g *gracefulRestart) {
	if g.time == 0 {
		m.Report("restartTime", "must be above 0; for no graceful restart, write enabled: false")
	}
}

// restartTime is zero for no graceful restart.
var restartTime = keys.Draft(restartKeys, func(g gracefulRestart) time.Duration {
	if !g.enabled {
		return 0
	}
	return g.time
})

var (
	communities = keys.Set(keys.Scalar(keys.Quantity, model.ParseCommunity))
	nodeName    = keys.Draft(text, strings.ToLower)
)

// asn also takes AS65001. It refuses a dot, because 65001.0 could be a decimal number or asdot notation.
var asn = keys.Scalar(keys.Quantity, func(s string) (uint32, error) {
	digits := strings.TrimSpace(strings.TrimPrefix(strings.ToLower(s), "as"))
	n, err := strconv.ParseUint(digits, 10, 32)
	if err != nil || n == 0 {
		return 0, errors.New("is not an AS number from 1 to 4294967295; write it as one number, without a dot")
	}
	return uint32(n), nil
})
