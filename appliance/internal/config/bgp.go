package config

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/weir-lb/weir/ctrl/model"
)

// A placement says which appliances have a peer of the file, and where they find its password.
type placement struct {
	nodes        []string // empty for all
	passwordFile string
}

func (p placement) overlaps(other placement) bool {
	return len(p.nodes) == 0 || len(other.nodes) == 0 || slices.ContainsFunc(p.nodes, func(name string) bool { return slices.Contains(other.nodes, name) })
}

// readBGP reports whether it is on. A block is, unless it says otherwise.
func readBGP(v value, f *File) (enabled bool) {
	b := &f.Model.BGP
	b.LocalPref, b.DrainDelay, enabled = model.DefaultLocalPref, model.DefaultDrainDelay, true
	given := v.fields(keys{
		"enabled":     into(&enabled, boolean),
		"asn":         into(&b.ASN, asn),
		"routerId":    into(&b.RouterID, address),
		"ipv4NextHop": into(&b.IPv4NextHop, address),
		"ipv6NextHop": into(&b.IPv6NextHop, address),
		"communities": listInto(&b.Communities, model.ParseCommunity),
		"localPref":   into(&b.LocalPref, unsigned),
		"drainDelay":  into(&b.DrainDelay, seconds),
		"aggregates":  func(v value) { v.items(func(v value) { b.Aggregates = append(b.Aggregates, readAggregate(v)) }) },
		"peers":       func(v value) { v.items(func(v value) { readPeer(v, f) }) },
	})
	if enabled {
		v.require(given, "asn")
	}
	return enabled
}

func readAggregate(v value) (a model.Aggregate) {
	v.fields(keys{
		"prefix":            into(&a.Prefix, subnet),
		"suppressSpecifics": into(&a.SuppressSpecifics, boolean),
		"communities":       listInto(&a.Communities, model.ParseCommunity),
		"peers":             listInto(&a.Peers, address),
	})
	return a
}

func readPeer(v value, f *File) {
	var (
		p     = model.Peer{Session: model.Session{HoldTime: model.DefaultHoldTime, BFD: model.DefaultBFD()}}
		place placement
		bfd   bool
	)
	given := v.fields(keys{
		"address":         into(&p.Addr, address),
		"asn":             into(&p.ASN, asn),
		"localASN":        into(&p.LocalASN, asn),
		"sourceAddress":   into(&p.Source, address),
		"multihop":        into(&p.Multihop, integer),
		"password":        func(v value) { p.Password = readSecret(v) },
		"passwordFile":    into(&place.passwordFile, text),
		"holdTime":        into(&p.HoldTime, seconds),
		"keepaliveTime":   into(&p.KeepaliveTime, seconds),
		"gracefulRestart": func(v value) { readRestart(v, &p) },
		"bfd":             into(&bfd, boolean),
		"bfdTimers": func(v value) {
			v.fields(keys{
				"transmitInterval": into(&p.BFD.TransmitInterval, model.ParseDuration),
				"receiveInterval":  into(&p.BFD.ReceiveInterval, model.ParseDuration),
				"multiplier":       into(&p.BFD.Multiplier, between(2, 255)),
			})
		},
		"prepend": into(&p.Prepend, integer),
		"import":  listInto(&p.Import, subnet),
		"nodes":   listInto(&place.nodes, func(s string) (string, error) { return text(strings.ToLower(s)) }),
	})
	if !bfd {
		if p.BFD = (model.BFD{}); given["bfdTimers"] {
			v.report(v.key("bfdTimers"), "has no effect without bfd: true")
		}
	}
	checkPassword(v, given, p.Password, place.passwordFile)
	for i, other := range f.Model.Peers[:min(len(f.Model.Peers), model.MaxPeers)] {
		if p.Addr.IsValid() && other.Addr == p.Addr && f.placements[i].overlaps(place) {
			v.report(v.key("address"), fmt.Sprintf("%s is listed twice; keep one, or give the two different nodes", p.Addr))
		}
	}
	f.Model.Peers, f.placements = append(f.Model.Peers, p), append(f.placements, place)
}

func readRestart(v value, p *model.Peer) {
	enabled, restart := true, model.DefaultRestartTime
	if v.fields(keys{"enabled": into(&enabled, boolean), "restartTime": into(&restart, seconds)}); restart == 0 {
		v.report(v.key("restartTime"), "must be above 0; for no graceful restart, write enabled: false")
	}
	if enabled {
		p.RestartTime = restart
	}
}

func unsigned(s string) (uint32, error) {
	n, err := strconv.ParseUint(strings.TrimSuffix(s, ".0"), 10, 32)
	if err != nil {
		return 0, errors.New("is not a whole number up to 4294967295")
	}
	return uint32(n), nil
}

// asn also takes AS65001. With a dot, 65001.0 could be either of two.
func asn(s string) (uint32, error) {
	n, err := unsigned(strings.TrimSpace(strings.TrimPrefix(strings.ToLower(s), "as")))
	if err != nil || n == 0 || strings.Contains(s, ".") {
		return 0, errors.New("is not an AS number from 1 to 4294967295; write it as one number, without a dot")
	}
	return n, nil
}
