// Package decap is the backend's end of a tunnel mode. It knows nothing of appliances but their addresses.
package decap

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"strings"
	"syscall"
	"time"

	"github.com/vishvananda/netlink"
	"go4.org/netipx"

	"github.com/weir-lb/weir/bpf"
	"github.com/weir-lb/weir/ctrl/model"
)

// Options is the command line, as it was typed.
type Options struct {
	Sources, VIPs, Interfaces []string
}

// pollInterval is how often the interfaces and the counters are read.
const pollInterval = time.Second

// Run decapsulates until ctx ends.
func Run(ctx context.Context, o Options, log *slog.Logger) (err error) {
	sources, sourcesErr := parseRanges("--sources", o.Sources)
	vips, vipsErr := parseRanges("--vips", o.VIPs)
	if err := errors.Join(sourcesErr, vipsErr); err != nil {
		return err
	}
	links, err := findLinks(o.Interfaces, sources)
	if err != nil {
		return err
	}
	d, err := bpf.NewDecap(sources, vips)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.Close()) }()
	if err := attach(d, links, log); err != nil {
		return err
	}
	log.Info("ending tunnels", "sources", sources, "vips", vips)

	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	var last bpf.DecapCounts
	for ctx.Err() == nil {
		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
		links, _ := findLinks(o.Interfaces, sources) // an interface that is gone may be made again
		if err := attach(d, links, log); err != nil && !errors.Is(err, syscall.ENODEV) {
			return err
		}
		counts, err := d.Counts()
		if err != nil {
			return err
		}
		logCounts(log, last, counts, ctx.Err() != nil)
		last = counts
	}
	return nil
}

// logCounts logs only the first packet of each kind, and the final counts, because other tunnels may pass all day.
func logCounts(log *slog.Logger, last, now bpf.DecapCounts, final bool) {
	first := func(last, now uint64) bool { return last == 0 && now > 0 }
	newKind := first(last.Opened, now.Opened) || first(last.OtherSource, now.OtherSource) ||
		first(last.OtherVIP, now.OtherVIP) || first(last.Failed, now.Failed)
	if newKind || final {
		log.Info("tunnel packets so far",
			"opened", now.Opened, "fromOtherSources", now.OtherSource, "forOtherVIPs", now.OtherVIP, "failed", now.Failed)
	}
	if first(last.Fragments, now.Fragments) {
		log.Warn("a router fragments tunnel packets, and those are lost; " +
			"set tunnel.mtu on the appliances to that of the narrowest link")
	}
}

func attach(d *bpf.Decap, links []*netlink.LinkAttrs, log *slog.Logger) error {
	for _, link := range links {
		if d.Attached(link.Index) {
			continue
		}
		if err := d.Attach(link.Index); err != nil {
			return fmt.Errorf("%s: %w", link.Name, err)
		}
		log.Info("attached", "interface", link.Name)
	}
	return nil
}

func parseRanges(flag string, texts []string) ([]netip.Prefix, error) {
	var ranges netipx.IPSetBuilder
	for _, text := range texts {
		text = strings.TrimSpace(text)
		if text == "" {
			continue
		}
		r, err := model.ParseRange(text)
		if err != nil {
			return nil, fmt.Errorf("%s: %.80q %w", flag, text, err)
		}
		ranges.AddRange(r)
	}
	set, err := ranges.IPSet()
	if err == nil && len(set.Ranges()) == 0 {
		err = fmt.Errorf("%s is required; see 'weir decap --help'", flag)
	}
	return set.Prefixes(), err
}

// findLinks returns the named interfaces or, without names, those of the routes to the sources. One may be there twice.
func findLinks(names []string, sources []netip.Prefix) ([]*netlink.LinkAttrs, error) {
	if len(names) > 0 {
		return linksByName(names)
	}
	var links []*netlink.LinkAttrs
	for _, source := range sources {
		links = append(links, linksTo(netipx.PrefixLastIP(source))...)
	}
	if len(links) == 0 {
		return nil, errors.New("no Ethernet interface has a route to the sources; name one with --interface")
	}
	return links, nil
}

func linksByName(names []string) ([]*netlink.LinkAttrs, error) {
	var links []*netlink.LinkAttrs
	for _, name := range names {
		link, err := netlink.LinkByName(strings.TrimSpace(name))
		if err != nil {
			return nil, fmt.Errorf("interface %q: %w; 'ip link' lists the interfaces", name, err)
		}
		if !isEthernet(link) {
			return nil, fmt.Errorf("%s: not an Ethernet interface", link.Attrs().Name)
		}
		links = append(links, link.Attrs())
	}
	return links, nil
}

// linksTo returns the Ethernet interfaces of all paths of the route to addr, since a tunnel may arrive by any of them.
func linksTo(addr netip.Addr) []*netlink.LinkAttrs {
	// An error means that there is no route.
	routes, _ := netlink.RouteGetWithOptions(addr.AsSlice(), &netlink.RouteGetOptions{FIBMatch: true})
	var links []*netlink.LinkAttrs
	for _, r := range routes {
		for _, hop := range append(r.MultiPath, &netlink.NexthopInfo{LinkIndex: r.LinkIndex}) {
			if link, err := netlink.LinkByIndex(hop.LinkIndex); err == nil && isEthernet(link) {
				links = append(links, link.Attrs())
			}
		}
	}
	return links
}

func isEthernet(link netlink.Link) bool { return link.Attrs().EncapType == "ether" }
