package fastpath

import (
	"encoding/binary"
	"slices"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// capable reports whether this process has one of some capabilities.
func capable(oneOf ...int) bool {
	var sets [2]unix.CapUserData
	_ = unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]) // fails only for another version
	return slices.ContainsFunc(oneOf, func(c int) bool { return sets[c/32].Effective>>(c%32)&1 != 0 })
}

// fenced reports whether the kernel puts barriers against speculation into the programs of this process.
func fenced() bool { return !capable(unix.CAP_PERFMON, unix.CAP_SYS_ADMIN) }

// netdev is the netlink family that knows what devices can do. It is zero before Linux 6.3.
type netdev int

// What a driver can do with XDP.
const (
	xdpBasic           = 1 << 0
	xdpRedirects       = 1 << 1
	xdpTransmits       = 1 << 2
	xdpZeroCopy        = 1 << 3
	xdpTransmitsChains = 1 << 6
)

func findNetdev() netdev {
	name := nl.NewRtAttr(unix.CTRL_ATTR_FAMILY_NAME, nl.ZeroTerminated("netdev"))
	if id := askKernel(unix.GENL_ID_CTRL, unix.CTRL_CMD_GETFAMILY, name, unix.CTRL_ATTR_FAMILY_ID); len(id) == 2 {
		return netdev(binary.NativeEndian.Uint16(id))
	}
	return 0
}

func (n netdev) features(ifindex int) (features uint64, known bool) {
	const getDevice, attrIfindex, attrFeatures = 1, 1, 3
	if n == 0 {
		return 0, false
	}
	answer := askKernel(int(n), getDevice, nl.NewRtAttr(attrIfindex, nl.Uint32Attr(uint32(ifindex))), attrFeatures)
	if len(answer) != 8 {
		return 0, false
	}
	return binary.NativeEndian.Uint64(answer), true
}

// acceptsFrames reports whether XDP is known to be able to redirect to a device.
func (n netdev) acceptsFrames(device *netlink.LinkAttrs) bool {
	const unchainedMTU = 1500
	features, _ := n.features(device.Index)
	return features&xdpTransmits != 0 && (device.MTU <= unchainedMTU || features&xdpTransmitsChains != 0)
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
