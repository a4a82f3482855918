package fastpath

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"sync"

	"github.com/weir-lb/weir/bpf"
	"github.com/weir-lb/weir/fastpath/internal/flow"
)

// A lane keeps the express programs told of the links. All else they read from the flow table. A nil lane is one that is off.
type lane struct {
	*bpf.Express
	netdev netdev

	mu     sync.Mutex
	links  []bpf.Link
	limits []string
	warned []string
}

// ExpressStats describes the express lane.
type ExpressStats struct {
	Packets uint64   `json:"packets"`
	Limits  []string `json:"limits,omitempty"` // why it leaves some established flows to the workers
}

func newLane(maps *bpf.Maps, links []link) (*lane, error) {
	express, err := bpf.NewExpress(maps)
	if err != nil {
		return nil, err
	}
	l := &lane{Express: express, netdev: findNetdev(), links: make([]bpf.Link, len(links))}
	return l, l.setLinks(links)
}

func (l *lane) edit(change func(i int, link *bpf.Link)) (err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range l.links {
		next := l.links[i]
		if change(i, &next); reflect.DeepEqual(next, l.links[i]) {
			continue
		}
		if failure := l.SetLink(i, next); failure != nil {
			err = errors.Join(err, failure)
		} else {
			l.links[i] = next
		}
	}
	return err
}

func (l *lane) setLinks(links []link) error {
	if l == nil {
		return nil
	}
	return l.edit(func(i int, link *bpf.Link) {
		link.MAC, link.MTU, link.TunnelMTU = uint64(links[i].mac), links[i].mtu, links[i].tunnelMTU
	})
}

// watch leaves to the workers at least the flows that a filter picks. It takes nil for none.
func (l *lane) watch(f *Filter) error {
	if l == nil {
		return nil
	}
	var w *bpf.Watch
	if f != nil {
		w = &bpf.Watch{Addr: cmp.Or(f.Host, f.VIP.Addr()), Port: cmp.Or(f.Port, f.VIP.Port())}
	}
	return l.edit(func(_ int, link *bpf.Link) { link.Watch = w })
}

// setWiring asks each port what it can send, since the kernel would drop the rest in silence.
func (l *lane) setWiring(w *wiring) error {
	if l == nil {
		return nil
	}
	var (
		ports  []bpf.Port
		limits []string
	)
	for _, p := range w.ports {
		attrs, accepts := p.device.Attrs(), l.netdev.acceptsFrames(p.device.Attrs())
		// A veth sends only into a peer that polls, and says so by accepting.
		port := bpf.Port{Ifindex: attrs.Index, Returns: accepts || p.generic || p.device.Type() != "veth", Accepts: accepts && !p.generic}
		if ports = append(ports, port); !port.Returns {
			limits = append(limits, attrs.Name+" is a veth, which needs Linux 6.3 and GRO on its peer: ethtool -K PEER gro on")
		} else if !port.Accepts && len(w.ports) > 1 {
			limits = append(limits, attrs.Name+" takes no packets from other devices, which needs Linux 6.3, native XDP and a driver that can at this MTU")
		}
	}
	for _, link := range w.links {
		if len(link.active) > bpf.MaxPorts {
			limits = append(limits, fmt.Sprintf("%s has more than %d active ports", link.device.Attrs().Name, bpf.MaxPorts))
		}
	}
	l.mu.Lock()
	l.limits = limits
	l.mu.Unlock()
	return l.edit(func(i int, link *bpf.Link) {
		link.VLAN, link.Ports = w.links[i].vlan, nil
		for _, port := range w.links[i].active {
			link.Ports = append(link.Ports, ports[port])
		}
	})
}

// warn logs the limits that are new. It is for the goroutine that sets the wiring.
func (l *lane) warn(log *slog.Logger) {
	if l == nil {
		return
	}
	for _, limit := range l.limits {
		if !slices.Contains(l.warned, limit) {
			log.Warn("the express lane leaves some flows to the workers", "reason", limit)
		}
	}
	l.warned = l.limits
}

// row returns what the lane has counted for an id.
func (l *lane) row(id uint32) (r row) {
	if l == nil {
		return r
	}
	packets, bytes := l.Traffic(id)
	for side := range flow.Backend + 1 {
		r[packetsFrom+side], r[bytesFrom+side] = counter(packets[side]), counter(bytes[side])
	}
	return r
}

func (l *lane) stats() (*ExpressStats, error) {
	packets, err := l.Carried()
	l.mu.Lock()
	defer l.mu.Unlock()
	return &ExpressStats{packets, l.limits}, err
}
