package ctrl

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/weir-lb/weir/ctrl/internal/announce"
	"github.com/weir-lb/weir/ctrl/internal/nexthop"
	"github.com/weir-lb/weir/ctrl/model"
)

// ProbeAddresses returns who has each of some addresses, or an empty string if nobody does. It leaves
// out those that it cannot ask for, since their link is down. It waits on the caller's goroutine.
func (c *Controller) ProbeAddresses(ctx context.Context, probes []model.AddressProbe) (map[netip.Addr]string, error) {
	var links []nexthop.Link
	owners := make(map[netip.Addr]string)
	err := c.ask(ctx, func() {
		links = c.host.Links
		for _, p := range probes { // no machine answers its own probes
			if c.takes(p.Addr) || slices.Contains(c.host.Addrs, p.Addr) {
				owners[p.Addr] = "the appliance itself"
			}
		}
	})
	if err != nil {
		return nil, err
	}
	for _, link := range links {
		var questions []announce.Query
		for _, p := range probes {
			if link.Up && owners[p.Addr] == "" && (link.Has(p.Addr) || !inSubnet(links, p.Addr)) {
				questions = append(questions, question(p, link))
			}
		}
		if len(questions) == 0 {
			continue
		}
		macs, failure := announce.Probe(ctx, link.Ifindex, questions)
		if failure != nil {
			err = errors.Join(err, failure)
			continue
		}
		for _, q := range questions {
			owners[q.Target] = ""
			if mac := macs[q.Target]; mac != nil {
				owners[q.Target] = fmt.Sprintf("%s on %s", mac, link.Name)
			}
		}
	}
	return owners, err
}

// question repeats itself from an address in the target's subnet, if the link has one. Other sources may be filtered.
func question(p model.AddressProbe, link nexthop.Link) announce.Query {
	q := announce.Query{Target: p.Addr}
	i := slices.IndexFunc(link.Addrs, func(own netip.Prefix) bool { return own.Contains(p.Addr) })
	if p.Again && i >= 0 {
		q.From = link.Addrs[i].Addr()
	}
	return q
}

// Routers returns the next hops of the machine's default routes.
func (c *Controller) Routers(ctx context.Context) (routers []netip.Addr, err error) {
	err = c.ask(ctx, func() { routers = c.host.Routers })
	return routers, err
}
