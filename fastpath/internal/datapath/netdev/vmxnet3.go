package netdev

import (
	"fmt"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// vmxnet3 fails in two ways of which the kernel does not know, so both would lose packets in silence.
const vmxnet3 = "vmxnet3"

// LosesLongPackets reports whether the driver would take a native program at an MTU that it cannot serve.
// vmxnet3 takes one up to MTU 3492, but shows it only the packets that fit its first buffer, of 3 KiB.
func (c Card) LosesLongPackets() bool { return c.Driver == vmxnet3 && c.MTU > nativeMTUs[vmxnet3] }

// ForgetsProgram reports whether a driver forgets its native program when it stops its queues, as vmxnet3
// does for 'ip link set down', a new MTU or a reset. The kernel goes on reporting the program as attached.
func ForgetsProgram(driver string) bool { return driver == vmxnet3 }

// CarrierChanges counts them since the device was made. The carrier drops whenever the queues stop.
func CarrierChanges(ifindex int) (uint32, error) {
	link := nl.NewIfInfomsg(unix.AF_UNSPEC)
	link.Index = int32(ifindex)
	request := nl.NewNetlinkRequest(unix.RTM_GETLINK, unix.NLM_F_ACK)
	request.AddData(link)
	answers, err := request.Execute(unix.NETLINK_ROUTE, unix.RTM_NEWLINK)
	if err != nil {
		return 0, fmt.Errorf("ask about interface %d: %w", ifindex, err)
	}
	for _, answer := range answers {
		attributes, _ := nl.ParseRouteAttrAsMap(answer[link.Len():])
		if count := attributes[unix.IFLA_CARRIER_CHANGES].Value; len(count) == 4 {
			return nl.NativeEndian().Uint32(count), nil
		}
	}
	return 0, fmt.Errorf("interface %d does not count its carrier's changes", ifindex)
}
