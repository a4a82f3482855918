package datapath

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"sync"

	"github.com/weir-lb/weir/bpf"
	"github.com/weir-lb/weir/fastpath/internal/datapath/netdev"
	"github.com/weir-lb/weir/fastpath/internal/record"
	"github.com/weir-lb/weir/fastpath/internal/table"
)

// A Lane keeps the express programs told of the links. All else they read from the flow table. The nil Lane is off.
type Lane struct {
	*bpf.Express

	mu     sync.Mutex
	links  []bpf.Link // as the kernel has them
	limits []string

	logged []string // of the limits
}

// ExpressStats describes the express lane.
type ExpressStats struct {
	Packets uint64   `json:"packets"`
	Limits  []string `json:"limits,omitempty"` // why it leaves some established flows to the workers
}

// NewLane returns one that carries nothing until its links have ports.
func NewLane(maps *bpf.Maps, links []table.Link) (*Lane, error) {
	express, err := bpf.NewExpress(maps)
	if err != nil {
		return nil, err
	}
	l := &Lane{Express: express, links: make([]bpf.Link, len(links))}
	return l, l.SetLinks(links)
}

// edit changes each link, and gives the kernel those that then differ.
func (l *Lane) edit(change func(i int, link *bpf.Link)) error {
	if l == nil {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	var errs []error
	for i := range l.links {
		next := l.links[i]
		change(i, &next)
		if reflect.DeepEqual(next, l.links[i]) {
			continue
		}
		if err := l.SetLink(i, next); err != nil {
			errs = append(errs, err)
			continue
		}
		l.links[i] = next
	}
	return errors.Join(errs...)
}

// SetLinks follows the links' addresses and MTUs.
func (l *Lane) SetLinks(links []table.Link) error {
	return l.edit(func(i int, link *bpf.Link) {
		link.MAC = uint64(links[i].MAC)
		link.MTU = links[i].MTU
		link.TunnelMTU = links[i].TunnelMTU
	})
}

// SetPorts follows the links' VLANs and active ports. It needs one of ports for each of the topology's.
func (l *Lane) SetPorts(t *netdev.Topology, ports []bpf.Port) error {
	return l.edit(func(i int, link *bpf.Link) {
		link.VLAN = t.Links[i].VLAN
		link.Ports = nil
		for _, port := range t.Links[i].Active {
			link.Ports = append(link.Ports, ports[port])
		}
	})
}

// divert leaves to the workers at least the flows that a filter picks. It takes nil for none.
func (l *Lane) divert(f *record.Filter) error {
	var watch *bpf.Watch
	if f != nil {
		watch = &bpf.Watch{Addr: cmp.Or(f.Host, f.VIP.Addr()), Port: cmp.Or(f.Port, f.VIP.Port())}
	}
	return l.edit(func(_ int, link *bpf.Link) { link.Watch = watch })
}

// setTopology asks each port what it can send, since the kernel would drop the rest in silence.
func (l *Lane) setTopology(t *netdev.Topology, cards *netdev.Inspector) error {
	if l == nil {
		return nil
	}
	var ports []bpf.Port
	for _, p := range t.Ports {
		accepts := cards.AcceptsFrames(p.Device.Attrs())
		ports = append(ports, bpf.Port{
			Ifindex: p.Device.Attrs().Index,
			// A veth sends only into a peer that polls, and says so by accepting.
			Returns: accepts || p.Generic || p.Device.Type() != "veth",
			Accepts: accepts && !p.Generic,
		})
	}
	l.mu.Lock()
	l.limits = limitsOf(t, ports)
	l.mu.Unlock()
	return l.SetPorts(t, ports)
}

func limitsOf(t *netdev.Topology, ports []bpf.Port) (limits []string) {
	for i, port := range ports {
		name := t.Ports[i].Device.Attrs().Name
		if !port.Returns {
			limits = append(limits, name+" is a veth, which needs Linux 6.3 and GRO on its peer: ethtool -K PEER gro on")
		} else if !port.Accepts && len(ports) > 1 {
			limits = append(limits, name+" takes no packets from other devices, "+
				"which needs Linux 6.3, native XDP and a driver that can at this MTU")
		}
	}
	for _, link := range t.Links {
		if len(link.Active) > bpf.MaxPorts {
			limits = append(limits, fmt.Sprintf("%s has more than %d active ports", link.Device.Attrs().Name, bpf.MaxPorts))
		}
	}
	return limits
}

// logNewLimits is for the goroutine that sets the topology.
func (l *Lane) logNewLimits(log *slog.Logger) {
	if l == nil {
		return
	}
	for _, limit := range l.limits {
		if !slices.Contains(l.logged, limit) {
			log.Warn("the express lane leaves some flows to the workers", "reason", limit)
		}
	}
	l.logged = l.limits
}

// stats returns nil if the lane is off.
func (l *Lane) stats() (*ExpressStats, error) {
	if l == nil {
		return nil, nil
	}
	packets, err := l.Carried()
	l.mu.Lock()
	defer l.mu.Unlock()
	return &ExpressStats{Packets: packets, Limits: l.limits}, err
}
