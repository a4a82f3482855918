package vrrp

import (
	"crypto/subtle"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"time"

	"go4.org/netipx"

	"github.com/weir-lb/weir/ctrl/model"
)

// A Key names a group on this machine.
type Key struct {
	ID      uint8
	Ifindex int
	// SharedID marks the IPv6 group of two that have one id on a link.
	SharedID bool
}

// A Spec is a group as it is to run. It has one election, however many families that is held in.
type Spec struct {
	Params
	Interface     string
	Password      model.Secret
	PlainChecksum bool
	// Families has one for each family, IPv4 first.
	Families []Family
	// Allowed, unless empty, lists the only senders that count.
	Allowed []netip.Addr
	// Known holds the group's addresses. An advert that lists none of them is another group's.
	Known *netipx.IPSet
}

// A Family is the adverts of one family.
type Family struct {
	Source netip.Addr
	Addrs  []netip.Addr
	// Unicast sends them to Peers, and not to the multicast group.
	Unicast bool
	Peers   []netip.Addr
}

// Status is how a group stands.
type Status struct {
	State State
	Since time.Time
	// Master is the address that it sends from, if one is heard and it is another machine.
	Master netip.Addr
	// Epoch advances whenever neighbours must be told that the addresses are here.
	Epoch int
	// Stalls counts the stalls in which it may have been replaced.
	Stalls int
	// Heard counts the adverts of other masters.
	Heard int
	// Takeovers counts how often it has become master, and Ignored the adverts with its id that did not count.
	Takeovers, Ignored uint64
	Warnings           []string
}

// A warning stands, and is not logged again, for so long.
const (
	warningLife = time.Minute
	maxWarnings = 8
	maxTies     = 3
)

type group struct {
	Key
	spec    Spec
	machine machine
	log     *slog.Logger

	status   Status
	warnings map[string]time.Time
	ties     int // adverts in a row, in its second family, that have settled nothing
}

func (g *group) warn(now time.Time, message string) {
	if since, known := g.warnings[message]; now.Sub(since) > warningLife/2 && (known || len(g.warnings) < maxWarnings) {
		if g.warnings[message] = now; !known {
			g.log.Warn("VRRP: " + message)
		}
	}
}

func (g *group) advert(v Family, priority uint8) advert {
	a := advert{version: g.spec.Version, id: g.ID, priority: priority, interval: g.spec.Interval, addrs: v.Addrs, plainChecksum: g.spec.PlainChecksum}
	if g.spec.Password != "" {
		a.authType = 1
		copy(a.password[:], g.spec.Password) // like keepalived, it uses only the beginning of a longer one
	}
	return a
}

// hear passes an advert on to the machine, unless it is not to be believed.
func (g *group) hear(a advert, err error, from netip.Addr, now time.Time) reply {
	i := slices.IndexFunc(g.spec.Families, func(v Family) bool { return v.Source.Is6() == from.Is6() })
	if i < 0 {
		return nothing
	}
	if err == nil {
		err = g.vet(a, from, g.advert(g.spec.Families[i], 0))
	}
	if err != nil {
		g.status.Ignored++
		g.warn(now, fmt.Sprintf("an advert from %s with this group's id is ignored, since it %v", from, err))
		return nothing
	}
	if from.Is4() && a.version == 3 && a.plainChecksum != g.spec.PlainChecksum {
		g.warn(now, fmt.Sprintf("%s sums its adverts in the other way, and may refuse ours; set pseudoHeader: %v", from, !a.plainChecksum))
	}

	c, known := claim{from: from, priority: a.priority, interval: a.interval}, g.machine.master
	if i == 0 {
		c.own = g.spec.Families[0].Source
	}
	r := g.machine.hear(c, now)
	if g.ties++; i == 0 || r != nothing || g.machine.state != Master {
		g.ties = 0
	} else if g.ties > maxTies {
		g.warn(now, fmt.Sprintf("%s is master too, with the same priority, and elects in each family apart; give the two different priorities", from))
	}
	if i > 0 && known.Is4() && g.machine.master == from { // one name for the master is enough
		g.machine.master = known
	}
	return r
}

func (g *group) vet(a advert, from netip.Addr, own advert) error {
	switch {
	case !slices.ContainsFunc(a.addrs, g.spec.Known.Contains):
		return fmt.Errorf("is for %s: ANOTHER CLUSTER OR ROUTER USES THIS ID ON THE LINK; give one of the two another", a.addrs[0])
	case len(g.spec.Allowed) > 0 && !slices.Contains(g.spec.Allowed, from):
		return errors.New("comes from no listed peer; add the sender to unicastPeers or allowedPeers, if it is one")
	case a.version != own.version:
		return fmt.Errorf("has version %d and not %d; both may be master until they agree", a.version, own.version)
	case a.authType != own.authType || a.authType != 0 && subtle.ConstantTimeCompare(a.password[:], own.password[:]) == 0:
		return errors.New("differs in its password; both may be master until they agree")
	case a.version == 2 && a.interval != own.interval:
		return fmt.Errorf("has an interval of %v and not %v; both may be master until they agree", a.interval, own.interval)
	}
	return nil
}

// review brings the status up to date, and reports whether that is news for others than people.
func (g *group) review(now time.Time) bool {
	m, s := &g.machine, &g.status
	maps.DeleteFunc(g.warnings, func(_ string, last time.Time) bool { return now.Sub(last) > warningLife })
	if m.state != s.State {
		if m.state == Master {
			s.Takeovers++
			g.log.Info("VRRP: became master", "priority", m.Priority)
		} else if s.State == Master && m.master.IsValid() {
			g.log.Info("VRRP: yielded to another master", "master", m.master)
		}
		s.Since = now
	}
	news := m.state != s.State || m.master != s.Master || m.term != s.Epoch || m.naps != s.Stalls
	s.State, s.Master, s.Epoch, s.Stalls = m.state, m.master, m.term, m.naps
	s.Heard = m.heard
	return news
}
