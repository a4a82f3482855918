package fastpath

import (
	"net/netip"
	"reflect"
	"sync/atomic"

	"github.com/weir-lb/weir/fastpath/internal/cidr"
	"github.com/weir-lb/weir/fastpath/internal/firewall"
	"github.com/weir-lb/weir/fastpath/internal/limit"
	"github.com/weir-lb/weir/fastpath/internal/packet"
)

// A Guard filters, polices and logs the flows of Services. It must not be altered once it is in an Update.
type Guard struct {
	// Name is that of its owner. Services whose Guards have one name share its limits.
	Name string
	// Firewall judges new flows. Open ones end within a second of its forbidding them.
	Firewall []Rule
	// Lenient, unless nil, judges open flows in its place.
	Lenient []Rule
	Limits  []Bandwidth
	Log     *FlowLog
}

// A Rule matches a flow by its first packet. Of its lists, a nil one matches all, and an empty one nothing.
// The first that matches decides. If none does, a direction that has any rules is closed.
type Rule = firewall.Rule

// A PortRange includes both its ends.
type PortRange = firewall.PortRange

// A Bandwidth limits the IP packets that go one way.
type Bandwidth struct {
	Outward bool // from the backends, or from the sources of egress
	// Prefix, if valid, confines it to the flows whose far end is there, or else whose source for egress is. The longest alone applies.
	Prefix           netip.Prefix
	PerSecond, Burst int64 // in bits
}

// A guard is a Guard made ready.
type guard struct {
	fresh, open *firewall.Firewall
	meter       *meter // nil unless established packets matter to it

	// These belong to the publisher.
	spec  *Guard
	users int
}

// A meter is the part of a guard that sees every packet.
type meter struct {
	policers map[Bandwidth]*limit.Policer
	ways     [2]way // inward and outward
	log      *logRules
}

type way struct {
	ranges cidr.Map[*limit.Policer]
	rest   *limit.Policer
}

// guards holds the latest of each name.
type guards map[string]*guard

// acquire returns a guard that does nothing for a nil spec.
func (all guards) acquire(spec *Guard) *guard {
	if spec == nil {
		return &unguarded
	}
	g := all[spec.Name]
	if g == nil || !reflect.DeepEqual(g.spec, spec) {
		next := &guard{fresh: firewall.New(spec.Firewall), meter: newMeter(spec, g)}
		if next.open = next.fresh; spec.Lenient != nil {
			next.open = firewall.New(spec.Lenient)
		}
		g, all[spec.Name] = next, next
	}
	g.spec = spec // so that the next comparison is quick
	g.users++
	return g
}

var unguarded guard

func (all guards) release(g *guard) {
	if g.spec == nil {
		return
	}
	if g.users--; g.users == 0 && all[g.spec.Name] == g {
		delete(all, g.spec.Name)
	}
}

// newMeter keeps the buckets that old, which may be nil, has for the same limits. So no edit grants a new burst.
func newMeter(spec *Guard, old *guard) *meter {
	if len(spec.Limits) == 0 && spec.Log == nil {
		return nil
	}
	m, last := &meter{policers: make(map[Bandwidth]*limit.Policer)}, new(meter)
	if old != nil && old.meter != nil {
		last = old.meter
	}
	ranges := [2]map[netip.Prefix]*limit.Policer{{}, {}}
	for _, l := range spec.Limits {
		if m.policers[l] = last.policers[l]; m.policers[l] == nil {
			m.policers[l] = limit.NewPolicer(float64(l.PerSecond)/8, float64(l.Burst)/8)
		}
		if l.Prefix.IsValid() {
			ranges[one(l.Outward)][l.Prefix.Masked()] = m.policers[l]
		} else {
			m.ways[one(l.Outward)].rest = m.policers[l]
		}
	}
	m.ways[0].ranges, m.ways[1].ranges = cidr.NewMap(ranges[0]), cidr.NewMap(ranges[1])
	m.log = newLogRules(spec, last.log)
	return m
}

// policer returns nil if no limit applies to a flow with this first packet.
func (w *way) policer(first *packet.Tuple, outbound bool) *limit.Policer {
	if outbound {
		if p := w.ranges.Find(first.Dst()); p != nil {
			return p
		}
	}
	if p := w.ranges.Find(first.Src()); p != nil {
		return p
	}
	return w.rest
}

// refusals counts what a guard has dropped for one service, by worker. The service's own row is full.
type refusals []struct {
	firewall, bandwidth atomic.Uint64
	_                   [48]byte
}

func (r refusals) addTo(drops map[string]uint64) {
	for i := range r {
		drops[dropFirewall.String()] += r[i].firewall.Load()
		drops[dropBandwidth.String()] += r[i].bandwidth.Load()
	}
}
