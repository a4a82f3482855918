package fastpath

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/weir-lb/weir/fastpath/internal/ethtool"
)

// A card is what decides whether a driver takes a native program. A BPF link gives
// only an error number for a refusal, and drivers use the same one for several causes.
type card struct {
	name, driver  string
	vlan          bool // it is a VLAN device, held because its parent hides tags
	mtu           int
	lro, hwGRO    bool
	channels      ethtool.Channels
	features      uint64
	featuresKnown bool
}

func (in *inspector) card(device netlink.Link) card {
	attrs := device.Attrs()
	c := card{name: attrs.Name, mtu: attrs.MTU, vlan: device.Type() == "vlan"}
	c.driver, _ = in.tool.Driver(c.name)
	if c.driver == "" || c.vlan {
		c.driver = device.Type()
	}
	c.channels, _ = in.tool.Channels(c.name) // a device need not have any
	c.lro, c.hwGRO = in.offload(c.name, "rx-lro").Active, in.offload(c.name, "rx-gro-hw").Active
	c.features, c.featuresKnown = in.netdev.features(attrs.Index)
	return c
}

// The highest MTUs at which drivers without multi-buffer XDP can run a program, with 4 KiB pages.
var nativeMTUs = map[string]int{"ena": 3498, "gve": 2032, "igb": 3046, "igc": 1500, "ixgbe": 3050, "vmxnet3": 3050}

// These take no program while the card merges packets.
var (
	refusesLRO   = []string{"gve", "ixgbe", "mlx5_core"}
	refusesHWGRO = []string{"gve", "mlx5_core"}
)

// neverNative says why a native program must not even be tried, or nothing.
func (c card) neverNative() string {
	dropsRedirects := c.driver == "ixgbevf" // before Linux 6.3 only the name tells
	if c.featuresKnown {
		dropsRedirects = c.features&xdpBasic != 0 && c.features&xdpRedirects == 0
	}
	switch {
	case dropsRedirects:
		return "driver " + c.driver + " takes a native program, but drops every packet that is redirected to a socket"
	case c.vlan:
		return "its parent always removes VLAN tags before XDP sees them, so Weir holds the VLAN device itself"
	}
	return ""
}

// obstacles foresees the settings for which the driver refuses a native program. One command mends them all.
func (c card) obstacles() (all flaw, found bool) {
	var problems, commands []string
	add := func(problem, command string) {
		problems, commands = append(problems, problem), append(commands, command)
	}
	if c.lro && slices.Contains(refusesLRO, c.driver) {
		add("LRO off", "ethtool -K "+c.name+" lro off")
	}
	if c.hwGRO && slices.Contains(refusesHWGRO, c.driver) {
		add("hardware GRO off", "ethtool -K "+c.name+" rx-gro-hw off")
	}
	if most, limited := nativeMTUs[c.driver]; limited && c.mtu > most {
		add(fmt.Sprintf("an MTU of at most %d", most), fmt.Sprintf("ip link set %s mtu %d", c.name, most))
	}

	ch := c.channels
	switch {
	case c.driver == "ena" && 2*ch.CombinedCount > ch.MaxCombined:
		add("half its queues free", fmt.Sprintf("ethtool -L %s combined %d", c.name, max(ch.MaxCombined/2, 1)))
	case c.driver == "gve" && (2*ch.TxCount > ch.MaxTx || ch.RxCount != ch.TxCount):
		queues := max(min(ch.MaxTx/2, ch.MaxRx), 1)
		add("half its queues free, and as many each way", fmt.Sprintf("ethtool -L %s rx %d tx %[2]d", c.name, queues))
	case c.driver == "bnxt_en" && ch.CombinedCount == 0 && ch.RxCount > 0:
		queues := min(ch.RxCount, ch.MaxCombined)
		add("combined queues", fmt.Sprintf("ethtool -L %s rx 0 tx 0 combined %d", c.name, queues))
	}
	problem := "driver " + c.driver + " needs " + strings.Join(problems, " and ") + " for native XDP"
	return flaw{c.name, problem, strings.Join(commands, " && ")}, len(problems) > 0
}

// diagnose explains a refusal. It is a pure function.
func (c card) diagnose(err error) flaw {
	explain := func(problem, command string) flaw { return flaw{c.name, fmt.Sprintf("%s (%v)", problem, err), command} }
	if known, found := c.obstacles(); found {
		return explain(known.problem, known.command)
	}
	driver := "driver " + c.driver
	unsupported := errors.Is(err, unix.EOPNOTSUPP)
	// A driver that lists XDP among its features has another reason to say that it is not supported.
	objects := errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ERANGE) || unsupported && c.features&xdpBasic != 0
	switch {
	case c.driver == "veth" && errors.Is(err, unix.ERANGE):
		return explain("the MTU of its veth peer is too large", "ip link set PEER mtu 1500")
	case c.driver == "veth" && errors.Is(err, unix.ENOSPC):
		return explain("its veth peer has more queues", fmt.Sprintf("ethtool -L PEER tx %d", c.channels.RxCount))
	case c.driver == "virtio_net" && unsupported:
		return explain("the hypervisor keeps receive offloads on", "turn off guest_csum, guest_tso4, guest_tso6, guest_ecn and guest_ufo for this device")
	case (errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.ENOMEM)) && c.channels.CombinedCount > 1:
		return explain(driver+" has too few queues to spare", fmt.Sprintf("ethtool -L %s combined %d", c.name, c.channels.CombinedCount/2))
	case objects && c.lro:
		return explain(driver+" probably needs LRO off", "ethtool -K "+c.name+" lro off")
	case objects && c.mtu > 1500:
		return explain(fmt.Sprintf("%s probably objects to MTU %d", driver, c.mtu), "ip link set "+c.name+" mtu 1500")
	case unsupported && !objects:
		return explain(driver+" does not support it", "use an interface whose driver does, or set xdpMode: generic")
	}
	return explain(driver+" gives its reason only in the kernel's log", "dmesg | tail")
}
