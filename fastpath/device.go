package fastpath

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"

	ebpflink "github.com/cilium/ebpf/link"
	"github.com/safchain/ethtool"
	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/weir-lb/weir/bpf"
	"github.com/weir-lb/weir/fastpath/internal/packet"
)

// XDPMode is where the steering program runs.
type XDPMode string

// The modes.
const (
	XDPAuto    XDPMode = "auto"    // native, or else generic with a warning
	XDPNative  XDPMode = "native"  // in the driver
	XDPGeneric XDPMode = "generic" // in the kernel's stack, on any device
)

// A frame may carry a VLAN tag on top of the MTU.
const frameOverhead = packet.EthernetLen + 4

// Network cards, which get their packets from a wire, are not among these.
var virtualDrivers = []string{"veth", "virtio_net", "vif", "hv_netvsc", "tun", "netkit", "bridge", "macvlan", "ipvlan", "vxlan", "geneve"}

// A device is a port with the steering program on it.
type device struct {
	name     string
	ifindex  int
	mtu      int // when it was attached
	driver   string
	mode     XDPMode
	queues   int // that have a socket
	extra    int // queues that the driver added for XDP, as virtio does: they receive, and no socket can send on them
	steering *bpf.Steering
	attached ebpflink.Link // unless it is pinned, it ends with the process, however that ends
}

func (d *device) virtual() bool { return slices.Contains(virtualDrivers, d.driver) }

func runsGeneric(attrs *netlink.LinkAttrs) bool {
	return attrs.Xdp != nil && attrs.Xdp.AttachMode == nl.XDP_ATTACHED_SKB
}

func (c *crew) openDevice(tool *ethtool.Ethtool, p *port) (d *device, err error) {
	attrs := p.device.Attrs()
	d = &device{name: attrs.Name, ifindex: attrs.Index, mtu: attrs.MTU}
	if d.driver, err = tool.DriverName(d.name); err != nil {
		d.driver = p.device.Type()
	}
	before, _, err := countQueues(tool, attrs)
	if err != nil {
		return nil, err
	}
	links := make(map[uint16]int)
	for _, t := range p.tenants {
		links[t.vlan] = int(t.link)
	}
	if c.lane != nil {
		d.steering, err = c.lane.NewSteering(links, d.virtual())
	} else {
		d.steering, err = bpf.NewSteering(c.maps, slices.Collect(maps.Keys(links))...)
	}
	if err != nil {
		return nil, err
	}
	if pinned, found := c.pins.take(d.ifindex); found {
		if adopted, err := d.adopt(pinned, attrs, c.config); err != nil {
			return nil, errors.Join(fmt.Errorf("%s: take over the pinned program: %w", d.name, err), d.steering.Close())
		} else if adopted {
			return d, nil
		}
	}
	if err := d.attach(c.config.XDPMode, c.config.Log); err != nil {
		return nil, errors.Join(err, d.steering.Close())
	}
	after, _, err := countQueues(tool, attrs)
	if err != nil {
		return nil, errors.Join(err, d.close())
	}
	d.extra = max(after-before, 0)
	if err := c.pins.keep(d); err != nil {
		return nil, errors.Join(fmt.Errorf("%s: pin the program: %w", d.name, err), d.close())
	}
	return d, nil
}

// adopt swaps the program in place, so that the kernel never sees a packet of ours. If another mode is asked for, it ends the link.
func (d *device) adopt(pinned pinnedLink, attrs *netlink.LinkAttrs, c Config) (adopted bool, err error) {
	if d.mode = XDPNative; runsGeneric(attrs) {
		d.mode = XDPGeneric
	}
	if c.XDPMode != d.mode && (c.XDPMode == XDPNative || c.XDPMode == XDPGeneric) {
		return false, errors.Join(release(pinned), pinned.Close())
	}
	if d.mode == XDPGeneric && c.XDPMode != XDPGeneric {
		c.Log.Warn("GENERIC XDP STAYS, as the last process had it; to try native XDP again, set xdpMode: native, or run 'weir detach' before the next start", "interface", d.name)
	}
	if err := pinned.Update(d.steering.Program()); err != nil {
		return false, errors.Join(err, pinned.Close())
	}
	d.attached, d.extra = pinned.Link, pinned.extra
	return true, nil
}

func (d *device) attach(mode XDPMode, log *slog.Logger) error {
	if mode != XDPGeneric && mode != XDPNative && d.driver == "hv_netvsc" {
		log.Warn("USING GENERIC XDP: in native mode, the packets of an accelerated interface would not reach Weir; if it has no virtual function, set xdpMode: native", "interface", d.name)
	} else if mode != XDPGeneric {
		err := d.attachAs(XDPNative, ebpflink.XDPDriverMode)
		if err == nil || errors.Is(err, errOccupied) {
			return err
		}
		cause := d.explainRefusal(err)
		if mode == XDPNative {
			return fmt.Errorf("%s: native XDP refused: %s", d.name, cause)
		}
		log.Warn("NATIVE XDP REFUSED, FALLING BACK TO GENERIC XDP: it is slower, and large transfers stall while a sender on this machine has segmentation offload on",
			"interface", d.name, "cause", cause)
	}
	err := d.attachAs(XDPGeneric, ebpflink.XDPGenericMode)
	if err != nil && !errors.Is(err, errOccupied) {
		return fmt.Errorf("%s: generic XDP refused: %w", d.name, err)
	}
	return err
}

var errOccupied = errors.New("another XDP program is attached")

func (d *device) attachAs(mode XDPMode, flags ebpflink.XDPAttachFlags) (err error) {
	d.mode = mode
	d.attached, err = ebpflink.AttachXDP(ebpflink.XDPOptions{Program: d.steering.Program(), Interface: d.ifindex, Flags: flags})
	if errors.Is(err, unix.EBUSY) || errors.Is(err, unix.EEXIST) {
		return fmt.Errorf("%s: %w, and Weir leaves it alone; 'ip link show %[1]s' names it, and 'weir detach' removes one that persist has left", d.name, errOccupied)
	}
	return err
}

// explainRefusal guesses a driver's reason from its error number, which is all that a BPF link returns.
func (d *device) explainRefusal(err error) string {
	switch {
	case errors.Is(err, unix.ERANGE) && d.driver == "veth":
		return fmt.Sprintf("the MTU of its veth peer is too large (%v); lower it: ip link set PEER mtu 1500", err)
	case errors.Is(err, unix.ENOSPC) && d.driver == "veth":
		return fmt.Sprintf("its veth peer has more queues (%v); make them agree with 'ethtool -L'", err)
	case errors.Is(err, unix.ENOSPC), errors.Is(err, unix.ENOMEM):
		return fmt.Sprintf("driver %s has too few queues to spare (%v); see 'ethtool -l %s', and set fewer with 'ethtool -L %[3]s'", d.driver, err, d.name)
	case errors.Is(err, unix.ERANGE), errors.Is(err, unix.EINVAL):
		return fmt.Sprintf("driver %s objects to MTU %d, to LRO or to the number of queues (%v); try 'ip link set %s mtu 1500' and 'ethtool -K %[4]s lro off', and see dmesg", d.driver, d.mtu, err, d.name)
	case errors.Is(err, unix.EOPNOTSUPP) && d.driver == "virtio_net":
		return fmt.Sprintf("the hypervisor keeps receive offloads on (%v); turn off guest_csum, guest_tso4, guest_tso6, guest_ecn and guest_ufo for this device", err)
	case errors.Is(err, unix.EOPNOTSUPP):
		return fmt.Sprintf("driver %s does not support it (%v); use an interface whose driver does, or set xdpMode: generic", d.driver, err)
	}
	return fmt.Sprintf("driver %s: %v", d.driver, err)
}

func (d *device) close() error { return errors.Join(d.attached.Close(), d.steering.Close()) }

func (d *device) detach() error { return errors.Join(release(d.attached), d.close()) }
