package ctrl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/fastpath"
)

// An Explanation says what would happen to a new flow, and why.
type Explanation struct {
	Verdict Verdict `json:"verdict"`
	Drop    string  `json:"drop,omitempty"` // the reason
	VIP     string  `json:"vip,omitempty"`  // that would take it
	// Existing is the flow that the table has with these ends. The Verdict is for a new one, unless these are its replies.
	Existing *fastpath.Entry `json:"existing,omitempty"`
	Flow     *fastpath.Entry `json:"flow,omitempty"`
	Steps    []Step          `json:"steps"`
}

// A Verdict is the fate of a flow's first packet.
type Verdict string

// The verdicts.
const (
	Forwarded Verdict = "forwarded"
	Refused   Verdict = "refused" // with a reset, or a port unreachable
	Dropped   Verdict = "dropped"
	Ignored   Verdict = "ignored" // it goes to the kernel
)

// A Step is one stage of an Explanation, in words.
type Step struct {
	Name string `json:"name"`
	Text string `json:"text"`
}

func (x *Explanation) step(name, text string) { x.Steps = append(x.Steps, Step{name, text}) }

// Explain asks the fast path's engine, and changes nothing.
func (c *Controller) Explain(ctx context.Context, client netip.AddrPort, to model.Key) (x Explanation, err error) {
	if client.Addr().Is4() != to.Addr.Addr().Is4() || !client.IsValid() || !to.Addr.IsValid() || fastProtocols[to.Protocol] == 0 {
		return x, fmt.Errorf("%s and %s are not the ends of a TCP or UDP flow in one family", client, to)
	}
	stopped := c.ask(ctx, func() {
		var f fastpath.Forecast
		if f, err = c.forwarder.Explain(fastProtocols[to.Protocol], client, to.Addr); err == nil {
			x = c.explain(f, to)
		}
	})
	return x, errors.Join(stopped, err)
}

func (c *Controller) explain(f fastpath.Forecast, to model.Key) Explanation {
	x, addr := Explanation{Verdict: Forwarded, Drop: f.Drop, Existing: f.Existing}, to.Addr.Addr()
	if e := f.Existing; f.Reply && !f.Outlived {
		x.Drop = ""
		x.step("Existing flow", fmt.Sprintf("%s, from %s to %s, idle for %gs", e.State, e.Client, e.VIP, e.IdleSeconds))
		x.step("Verdict", "these are its replies, and are forwarded to "+e.Client.String())
		return x
	} else if f.Refused {
		x.Verdict = Refused
	} else if f.Drop != "" {
		x.Verdict = Dropped
	}
	v := c.vips[modelKey(f.Service)]
	switch {
	case v != nil:
		x.VIP, addr = v.String(), v.Addr.Addr()
		x.step("Owner", fmt.Sprintf("%s, %s, from %s", v, cmp.Or(v.role(), string(v.Mode)), cmp.Or(v.Origin, "the file")))
		c.explainFilters(&x, f, v)
	case c.addrs[addr] == nil && !slices.Contains(c.sources(), addr), slices.Contains(c.host.Addrs, addr):
		x.Verdict, x.Drop = Ignored, ""
		x.step("Owner", "none, so the kernel gets it; 'weir vips' lists what is served")
	default:
		x.step("Owner", "none: Weir has the address, but nothing on this port and protocol")
	}
	if e := f.Existing; e != nil {
		fate := map[bool]string{false: "its packets keep to it", true: "it has expired or lost its backend, and ends with its next packet"}[f.Outlived]
		x.step("Existing flow", fmt.Sprintf("%s, to %s, idle for %gs; %s", e.State, e.Backend, e.IdleSeconds, fate))
	} else {
		x.step("Existing flow", "none")
	}
	if f.Flow.Backend.IsValid() {
		x.Flow = &f.Flow
		c.explainWay(&x, f, v)
	} else if v != nil && f.Drop == "no_backend" {
		x.step("Backend", v.whyNoBackend())
	}
	if c.addrs[addr] != nil {
		c.explainAnnouncements(&x, addr)
	}
	x.step("Verdict", strings.TrimSuffix(fmt.Sprintf("a new flow is %s: %s", x.Verdict, x.Drop), ": "))
	return x
}

func (c *Controller) explainFilters(x *Explanation, f fastpath.Forecast, v *vip) {
	switch {
	case len(v.SourceRanges) == 0:
	case f.InRange:
		x.step("Source ranges", "include the client")
	default:
		x.step("Source ranges", "exclude the client")
	}
	switch {
	case !f.Ruled:
		x.step("Firewall", "has no rules for this direction")
	case f.Rule == 0:
		x.step("Firewall", "drops it, since no rule matches")
	case f.Allowed:
		x.step("Firewall", fmt.Sprintf("allows it, by firewall[%d]", f.Rule-1))
	default:
		why := c.whyRuleIsWide(v.FlowPolicy, f.Rule-1, v.Addr.Addr())
		x.step("Firewall", fmt.Sprintf("drops it, by firewall[%d]%s", f.Rule-1, why))
	}
	switch limit := cmp.Or(v.RateLimit, &c.node.RateLimit); {
	case limit.PerSecond == 0 || f.Leaves || v.Protocol == model.UDP:
		x.step("SYN limit", "none")
	case f.Throttled == 0:
		x.step("SYN limit", fmt.Sprintf("the client is within %d a second", limit.PerSecond))
	default:
		x.step("SYN limit", fmt.Sprintf("the client is past %d a second, on %d of %d workers", limit.PerSecond, f.Throttled, f.Workers))
	}
	if g := v.FlowPolicy; g != nil && (g.Bandwidth.Limit != model.Limit{} || len(g.Bandwidth.Ranges) > 0) {
		x.step("Bandwidth", fmt.Sprintf("is limited, which has dropped %d packets of all clients", c.forwarder.ServiceStats(f.Service).Drops["bandwidth"]))
	}
}

func (c *Controller) explainWay(x *Explanation, f fastpath.Forecast, v *vip) {
	to := f.Flow.Backend
	if j, listed := v.judged[to]; !f.Leaves {
		if !listed {
			j = v.judged[netip.AddrPortFrom(to.Addr(), 0)]
		}
		by := string(cmp.Or(v.Algorithm, model.Maglev))
		if v.Affinity != 0 {
			by = "the client's affinity, or else " + by
		}
		text := fmt.Sprintf("%s, %s, chosen by %s; %d of %d are healthy", to, j.state, by, v.count(Healthy), len(v.Backends))
		if j.fallback {
			text += "; " + j.reason
		}
		x.step("Backend", text)
	}
	if from := f.Flow.Source; from.IsValid() {
		x.step("Source", from.String()+", if that port is free")
	}
	hop := cmp.Or(c.linkName(f.Hop.Ifindex), "none; see 'ip route get "+to.Addr().String()+"'")
	if gateway := c.paths.get(to.Addr()).Gateway; gateway.IsValid() {
		hop += " via " + gateway.String()
	}
	if f.Hop.MAC != [6]byte{} {
		hop += ", at " + net.HardwareAddr(f.Hop.MAC[:]).String()
	}
	x.step("Next hop", hop)
}

func (v *vip) whyNoBackend() string {
	failsOpen := slices.ContainsFunc(v.Backends, func(b model.Backend) bool { return v.judged[b.Addr].fallback })
	if v.count(Healthy) > 0 || failsOpen {
		return "none: this flow falls to the share of a route whose backend is missing"
	} else if len(v.Backends) == 0 {
		return "none is listed"
	}
	first := v.Backends[0].Addr
	return fmt.Sprintf("none of %d is usable; %s is %s: %s", len(v.Backends), first, v.judged[first].state, v.judged[first].reason)
}

func (c *Controller) explainAnnouncements(x *Explanation, addr netip.Addr) {
	var links []string
	for _, link := range c.host.Links {
		if len(c.faults) == 0 && len(answerable(link, []netip.Addr{addr}, &c.roles)) > 0 {
			links = append(links, link.Name)
		}
	}
	switch g := c.roles.groupOf(addr); {
	case len(links) > 0 && g != nil:
		x.step("ARP and NDP", fmt.Sprintf("answered here on %s, as master of VRRP group %d", strings.Join(links, ", "), g.ID))
	case len(links) > 0:
		x.step("ARP and NDP", "answered here on "+strings.Join(links, ", "))
	case g != nil && c.roles.status[g.key].Master.IsValid():
		x.step("ARP and NDP", fmt.Sprintf("left to %s, the master of VRRP group %d", c.roles.status[g.key].Master, g.ID))
	case g != nil && c.roles.term(g) == 0:
		x.step("ARP and NDP", fmt.Sprintf("not answered: no master of VRRP group %d is known", g.ID))
	case len(c.faults) > 0:
		x.step("ARP and NDP", "not answered: "+c.faults[0])
	case slices.Contains(c.host.Addrs, addr):
		x.step("ARP and NDP", "left to the kernel, whose address it is")
	default:
		x.step("ARP and NDP", "not answered: it is in no subnet of an interface that is up")
	}
	route := c.routeOf(addr)
	if route == Announced {
		var peers []string
		for _, p := range c.routing.speaker.Peers() {
			if only := c.addrs[addr].route.Peers; p.State == PeerEstablished && (len(only) == 0 || slices.Contains(only, p.Address)) {
				peers = append(peers, p.Address.String())
			}
		}
		route += " to " + cmp.Or(strings.Join(peers, ", "), "nobody: no session is established; see 'weir peers'")
	}
	x.step("BGP", cmp.Or(route, "off"))
}
