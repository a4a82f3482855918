package netdev

import (
	"encoding/binary"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// Features is what a driver can do with XDP, as the kernel's NETDEV_XDP_ACT_ flags.
type Features uint64

// The features.
const (
	Basic           Features = 1 << 0
	Redirects       Features = 1 << 1
	Transmits       Features = 1 << 2
	ZeroCopy        Features = 1 << 3
	TransmitsChains Features = 1 << 6
)

// Has reports whether f includes a feature.
func (f Features) Has(feature Features) bool { return f&feature != 0 }

// Features returns a device's, if the kernel tells them.
func (in *Inspector) Features(ifindex int) (features Features, known bool) {
	const getDevice, attrIfindex, attrFeatures = 1, 1, 3
	if in.family == 0 {
		return 0, false
	}
	answer := askKernel(in.family, getDevice, nl.NewRtAttr(attrIfindex, nl.Uint32Attr(uint32(ifindex))), attrFeatures)
	if len(answer) != 8 {
		return 0, false
	}
	return Features(binary.NativeEndian.Uint64(answer)), true
}

// AcceptsFrames reports whether XDP is known to be able to redirect to a device.
func (in *Inspector) AcceptsFrames(device *netlink.LinkAttrs) bool {
	const unchainedMTU = 1500
	features, _ := in.Features(device.Index)
	return features.Has(Transmits) && (device.MTU <= unchainedMTU || features.Has(TransmitsChains))
}

// RunsGeneric reports whether a device has an XDP program that runs in the kernel's stack, and not in its driver.
func RunsGeneric(attrs *netlink.LinkAttrs) bool {
	return attrs.Xdp != nil && attrs.Xdp.AttachMode == nl.XDP_ATTACHED_SKB
}

func findNetdevFamily() int {
	name := nl.NewRtAttr(unix.CTRL_ATTR_FAMILY_NAME, nl.ZeroTerminated("netdev"))
	id := askKernel(unix.GENL_ID_CTRL, unix.CTRL_CMD_GETFAMILY, name, unix.CTRL_ATTR_FAMILY_ID)
	if len(id) != 2 {
		return 0
	}
	return int(binary.NativeEndian.Uint16(id))
}

// askKernel returns one attribute of a generic netlink answer, or nothing.
// It makes the header itself, since nl.Genlmsg leaves half of that undefined.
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
