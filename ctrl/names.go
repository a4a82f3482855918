package ctrl

import (
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"time"

	"github.com/weir-lb/weir/ctrl/internal/names"
	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/fastpath"
)

// withNames returns a rule for new flows, and one for open flows. Those may go to an address that a name had before this
// process began, or has on another appliance. So only an edit holds them to the addresses that are known here.
func withNames(r model.Rule, edited bool, resolve func(string) names.Answer) (fresh, open fastpath.Rule) {
	fresh = fastRule(r.Allow, r.Direction, r.Match)
	if len(r.Names) == 0 {
		return fresh, fresh
	}
	far := func(rule *fastpath.Rule) *[]netip.Prefix {
		if rule.Outbound {
			return &rule.Destinations
		}
		return &rule.Sources
	}
	current, former, pending := append([]netip.Prefix{}, *far(&fresh)...), []netip.Prefix{}, false
	for _, name := range r.Names {
		answer := resolve(name)
		current, former, pending = appendSingles(current, answer.Addrs), appendSingles(former, answer.Former), pending || !answer.Tried
	}
	*far(&fresh) = current
	if open = fresh; r.Allow && (pending || !edited) {
		*far(&open) = nil
	} else if r.Allow {
		former = append(former, current...)
		*far(&open) = former
	}
	return fresh, open
}

// For so long, open flows are held to an edited firewall's names. A first answer may take some tries.
const editTime = time.Minute

func (c *Controller) noteEdit(old, next model.VIP) {
	if old.Guard != next.Guard && len(next.Guard.Names()) > 0 && (old.Guard == nil || !reflect.DeepEqual(old.Guard.Firewall, next.Guard.Firewall)) {
		c.edited[next.Key] = time.Now()
	}
}

func (c *Controller) forgetEdits() {
	for key, at := range c.edited {
		if time.Since(at) > editTime {
			delete(c.edited, key)
			c.dirty[key] = true
		}
	}
}

func appendSingles(list []netip.Prefix, addrs []netip.Addr) []netip.Prefix {
	for _, addr := range addrs {
		list = append(list, netip.PrefixFrom(addr, addr.BitLen()))
	}
	return list
}

func (c *Controller) setName(result names.Result) {
	if old := c.names.get(result.Name); result.Error != "" && result.Error != old.Error {
		c.log.Warn("cannot look up a firewall's name, so its last answer stays", "name", result.Name, "addresses", len(result.Addrs), "error", result.Error)
	}
	c.names.set(result.Name, result.Answer, c.dirty)
}

// NameStatus is the state of a DNS name in a firewall.
type NameStatus struct {
	Name      string       `json:"name"`
	Addresses []netip.Addr `json:"addresses"`
	Error     string       `json:"error,omitempty"` // of the last lookup
}

func (c *Controller) nameStatus() (list []NameStatus) {
	for _, name := range slices.Sorted(maps.Keys(c.names.byKey)) {
		answer := c.names.get(name)
		list = append(list, NameStatus{name, append([]netip.Addr{}, answer.Addrs...), answer.Error})
	}
	return list
}
