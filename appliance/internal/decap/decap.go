// Package decap is the backend's end of a tunnel mode. It knows nothing of appliances but their addresses.
package decap

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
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

const surveyInterval = time.Second

// Run ends tunnels until ctx ends.
func Run(ctx context.Context, o Options, log *slog.Logger) (err error) {
	sources, err1 := parseRanges("--sources", o.Sources)
	vips, err2 := parseRanges("--vips", o.VIPs)
	if err := errors.Join(err1, err2); err != nil {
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

	// Other tunnels may pass all day, so each kind of packet is told of once.
	var told bpf.DecapCounts
	for tick := time.Tick(surveyInterval); ctx.Err() == nil; {
		select {
		case <-tick:
		case <-ctx.Done():
		}
		links, _ := findLinks(o.Interfaces, sources) // one that is gone may be made again
		if err := attach(d, links, log); err != nil && !errors.Is(err, syscall.ENODEV) {
			return err
		}
		c, err := d.Counts()
		if err != nil {
			return err
		}
		first := func(before, now uint64) bool { return before == 0 && now > 0 }
		if ctx.Err() != nil || first(told.Opened, c.Opened) || first(told.OtherSource, c.OtherSource) || first(told.OtherVIP, c.OtherVIP) || first(told.Failed, c.Failed) {
			log.Info("tunnel packets so far", "opened", c.Opened, "fromOtherSources", c.OtherSource, "forOtherVIPs", c.OtherVIP, "failed", c.Failed)
		}
		if first(told.Fragments, c.Fragments) {
			log.Warn("a router divides tunnel packets, and those are lost; set tunnel.mtu on the appliances to that of the narrowest link")
		}
		told = c
	}
	return nil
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
		if text = strings.TrimSpace(text); text == "" {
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

func findLinks(names []string, sources []netip.Prefix) (links []*netlink.LinkAttrs, err error) {
	add := func(link netlink.Link) {
		if !slices.ContainsFunc(links, func(l *netlink.LinkAttrs) bool { return l.Index == link.Attrs().Index }) {
			links = append(links, link.Attrs())
		}
	}
	for _, name := range names {
		link, err := netlink.LinkByName(strings.TrimSpace(name))
		if err != nil {
			return nil, fmt.Errorf("interface %q: %w; 'ip link' lists the interfaces", name, err)
		}
		if link.Attrs().EncapType != "ether" {
			return nil, fmt.Errorf("%s: not an Ethernet interface", link.Attrs().Name)
		}
		add(link)
	}
	if len(names) > 0 {
		return links, nil
	}

	for _, p := range sources {
		// The whole route, since a tunnel may come by any of its paths.
		routes, _ := netlink.RouteGetWithOptions(netipx.PrefixLastIP(p).AsSlice(), &netlink.RouteGetOptions{FIBMatch: true})
		for _, r := range routes {
			for _, hop := range append(r.MultiPath, &netlink.NexthopInfo{LinkIndex: r.LinkIndex}) {
				if link, err := netlink.LinkByIndex(hop.LinkIndex); err == nil && link.Attrs().EncapType == "ether" {
					add(link)
				}
			}
		}
	}
	if len(links) == 0 {
		return nil, errors.New("no Ethernet interface has a route to the sources; name one with --interface")
	}
	return links, nil
}
