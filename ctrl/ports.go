package ctrl

import (
	"cmp"

	"github.com/weir-lb/weir/ctrl/internal/decide"
	"github.com/weir-lb/weir/ctrl/internal/snat"
	"github.com/weir-lb/weir/ctrl/model"
)

// reservePorts brings the reservation of source ports in line with the VIPs that are about to be published.
func (l *loop) reservePorts() {
	var soon map[model.Protocol]bool
	if l.ports.Scarce() {
		for v := range l.vips.Stale() {
			l.ports.SetUser(v.Key, l.sharesSource(v.VIP, l.config.node))
		}
		soon = l.stagedPortUsers()
	}
	l.notePorts(l.ports.Reserve(soon))
}

func (l *loop) notePorts(news snat.News) {
	if news.Usable {
		l.pending.host = true
	}
	if news.Held { // so few may deserve a warning
		l.pending.answers = true
	}
}

// stagedPortUsers lets a change get its ports while the old state goes on serving.
func (l *loop) stagedPortUsers() map[model.Protocol]bool {
	c := l.staged
	if c == nil {
		return nil
	}
	if c.portUsers == nil {
		node := cmp.Or(c.Node, &l.config.node)
		c.portUsers = make(map[model.Protocol]bool)
		for _, v := range c.VIPs {
			c.portUsers[v.Protocol] = c.portUsers[v.Protocol] || l.sharesSource(v, *node)
		}
	}
	return c.portUsers
}

// sharesSource reports whether the flows to some backend come from an address of the machine. A backend's
// health is left out of it, so that the ports do not come and go with that.
func (l *loop) sharesSource(v model.VIP, node model.Node) bool {
	if v.IsElastic() || v.Mode.IsDSR() {
		return false
	}
	g := l.ha.Roles().Mastered(v.Addr.Addr())
	for i, seen := range l.observe(v) {
		if seen.Path.Ifindex == 0 && g != nil && len(g.SNAT) > 0 { // which of those it gets depends on its link
			continue
		}
		if decide.SharesSource(v.Backends[i].Addr.Addr(), node, l.host, seen) {
			return true
		}
	}
	return false
}
