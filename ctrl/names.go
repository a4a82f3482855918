package ctrl

import (
	"cmp"
	"fmt"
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
// A rule that drops takes any new flow that a name may yet turn out to match, and spares open flows until it does.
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
	var unknown []netip.Prefix
	for _, name := range r.Names {
		answer := resolve(name)
		unknown = append(unknown, unknownFamilies(answer)...)
		current, former, pending = appendSingles(current, answer.Addrs), appendSingles(former, answer.Former), pending || !answer.Tried
	}
	*far(&fresh) = current
	if open = fresh; r.Allow && (pending || !edited) {
		*far(&open) = nil
	} else if r.Allow {
		former = append(former, current...)
		*far(&open) = former
	}
	if !r.Allow {
		*far(&fresh) = append(slices.Clip(current), unknown...)
	}
	return fresh, open
}

// unknownFamilies returns all the addresses of each family for which no server has answered.
func unknownFamilies(answer names.Answer) (all []netip.Prefix) {
	if !answer.Known4 {
		all = append(all, netip.PrefixFrom(netip.IPv4Unspecified(), 0))
	}
	if !answer.Known6 {
		all = append(all, netip.PrefixFrom(netip.IPv6Unspecified(), 0))
	}
	return all
}

// whyRuleIsWide returns a clause for an explanation, or nothing if all names of a rule are known in addr's family.
func (c *Controller) whyRuleIsWide(g *model.FlowPolicy, rule int, addr netip.Addr) string {
	if g == nil || rule >= len(g.Firewall) { // the fast path has refused the latest edit
		return ""
	}
	for _, name := range g.Firewall[rule].Names {
		answer := c.names.get(name)
		if addr.Is4() && !answer.Known4 || addr.Is6() && !answer.Known6 {
			cause := cmp.Or(answer.Error, "it is being looked up")
			return fmt.Sprintf(", which matches every address until DNS answers for %s: %s", name, cause)
		}
	}
	return ""
}

// For so long, open flows are held to an edited firewall's names. A first answer may take some tries.
const editTime = time.Minute

func (c *Controller) noteEdit(old, next model.VIP) {
	if old.FlowPolicy != next.FlowPolicy && len(next.FlowPolicy.Names()) > 0 && (old.FlowPolicy == nil || !reflect.DeepEqual(old.FlowPolicy.Firewall, next.FlowPolicy.Firewall)) {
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
	switch old := c.names.get(result.Name); {
	case result.Error == "" || result.Error == old.Error:
	case !result.Known():
		c.log.Warn("DNS has not answered for a firewall's name, so drop rules with it match every new flow, and allow rules none",
			"name", result.Name, "error", result.Error)
	default:
		c.log.Warn("cannot look up a firewall's name, so its last answer stays", "name", result.Name, "addresses", len(result.Addrs), "error", result.Error)
	}
	c.names.set(result.Name, result.Answer, c.dirty)
}

// NameStatus is the state of a DNS name in a firewall.
type NameStatus struct {
	Name      string       `json:"name"`
	Addresses []netip.Addr `json:"addresses"`
	Error     string       `json:"error,omitempty"` // of the last lookup
	// Unanswered lists the families, IPv4 and IPv6, in which a drop rule with the name matches every new flow.
	Unanswered []string `json:"unanswered,omitempty"`
}

func (c *Controller) nameStatus() (list []NameStatus) {
	for _, name := range slices.Sorted(maps.Keys(c.names.byKey)) {
		answer := c.names.get(name)
		status := NameStatus{Name: name, Addresses: append([]netip.Addr{}, answer.Addrs...), Error: answer.Error}
		if !answer.Known4 {
			status.Unanswered = append(status.Unanswered, "IPv4")
		}
		if !answer.Known6 {
			status.Unanswered = append(status.Unanswered, "IPv6")
		}
		list = append(list, status)
	}
	return list
}
