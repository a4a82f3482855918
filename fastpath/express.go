package fastpath

import (
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"sync"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/weir-lb/weir/bpf"
	"github.com/weir-lb/weir/fastpath/internal/flow"
)

// A lane keeps the express programs told of the links. All else they read from the flow table. A nil lane is one that is off.
type lane struct {
	*bpf.Express
	netdev int // the netlink family that knows what devices can do, or zero before Linux 6.3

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
	l := &lane{Express: express, links: make([]bpf.Link, len(links))}
	name := nl.NewRtAttr(unix.CTRL_ATTR_FAMILY_NAME, nl.ZeroTerminated("netdev"))
	if id := askKernel(unix.GENL_ID_CTRL, unix.CTRL_CMD_GETFAMILY, name, unix.CTRL_ATTR_FAMILY_ID); len(id) == 2 {
		l.netdev = int(binary.NativeEndian.Uint16(id))
	}
	return l, l.setLinks(links)
}

// fenced reports whether the kernel puts barriers against speculation into the programs of this process.
func fenced() bool {
	var sets [2]unix.CapUserData
	if unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]) != nil {
		return false
	}
	return (uint64(sets[1].Effective)<<32|uint64(sets[0].Effective))&(1<<unix.CAP_PERFMON|1<<unix.CAP_SYS_ADMIN) == 0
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
		attrs, accepts := p.device.Attrs(), acceptsFrames(l.netdev, p.device.Attrs())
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

// acceptsFrames reports whether XDP may redirect to a device. Kernels before 6.3 do not say.
func acceptsFrames(family int, device *netlink.LinkAttrs) bool {
	const (
		getDevice, attrIfindex, attrFeatures = 1, 1, 3
		transmits, transmitsChains           = 1 << 2, 1 << 6
		unchainedMTU                         = 1500
	)
	if family == 0 {
		return false
	}
	answer := askKernel(family, getDevice, nl.NewRtAttr(attrIfindex, nl.Uint32Attr(uint32(device.Index))), attrFeatures)
	if len(answer) != 8 {
		return false
	}
	features := binary.NativeEndian.Uint64(answer)
	return features&transmits != 0 && (device.MTU <= unchainedMTU || features&transmitsChains != 0)
}

// askKernel returns one attribute of a generic netlink answer, or nothing. It makes the header itself: nl.Genlmsg leaves half of that undefined.
func askKernel(family int, command byte, question *nl.RtAttr, wanted uint16) []byte {
	request := nl.NewNetlinkRequest(family, 0)
	request.AddRawData(append([]byte{command, 1, 0, 0}, question.Serialize()...))
	answers, err := request.Execute(unix.NETLINK_GENERIC, 0)
	if err != nil || len(answers) == 0 {
		return nil
	}
	attrs, _ := nl.ParseRouteAttrAsMap(answers[0][nl.SizeofGenlmsg:])
	return attrs[wanted].Value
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
