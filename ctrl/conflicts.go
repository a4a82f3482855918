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
	var host nexthop.Host
	owners := make(map[netip.Addr]string)
	err := c.ask(ctx, func() {
		host = c.loop.host
		for _, p := range probes { // no machine answers its own probes
			if c.loop.observer.Takes(p.Addr) || slices.Contains(host.Addrs, p.Addr) {
				owners[p.Addr] = "the appliance itself"
			}
		}
	})
	if err != nil {
		return nil, err
	}
	for _, link := range host.Links {
		var queries []announce.Query
		for _, p := range probes {
			if link.Up && owners[p.Addr] == "" && (link.Has(p.Addr) || !host.OnLink(p.Addr)) {
				queries = append(queries, addressQuery(p, link))
			}
		}
		if len(queries) == 0 {
			continue
		}
		macs, failure := announce.Probe(ctx, link.Ifindex, queries)
		if failure != nil {
			err = errors.Join(err, failure)
			continue
		}
		for _, q := range queries {
			owners[q.Target] = ""
			if mac := macs[q.Target]; mac != nil {
				owners[q.Target] = fmt.Sprintf("%s on %s", mac, link.Name)
			}
		}
	}
	return owners, err
}

// addressQuery sends a repeated probe from an address in the target's subnet, if the link has one.
// Other sources may be filtered.
func addressQuery(p model.AddressProbe, link nexthop.Link) announce.Query {
	q := announce.Query{Target: p.Addr}
	i := slices.IndexFunc(link.Addrs, func(own netip.Prefix) bool { return own.Contains(p.Addr) })
	if p.Again && i >= 0 {
		q.From = link.Addrs[i].Addr()
	}
	return q
}
