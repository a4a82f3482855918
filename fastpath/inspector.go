package fastpath

import (
	"fmt"
	"unsafe"

	"github.com/safchain/ethtool"
	"golang.org/x/sys/unix"
)

// An inspector asks the kernel what devices can do, and how they are set up.
type inspector struct {
	tool   *ethtool.Ethtool
	netdev netdev
	socket int
	bits   map[string]uint // of the features, which are the same for all devices
}

func newInspector() (*inspector, error) {
	tool, err := ethtool.NewEthtool()
	if err != nil {
		return nil, fmt.Errorf("ask about the interfaces: %w", err)
	}
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		tool.Close()
		return nil, fmt.Errorf("ask about the interfaces: %w", err)
	}
	return &inspector{tool: tool, netdev: findNetdev(), socket: socket}, nil
}

func (in *inspector) close() error {
	in.tool.Close()
	return unix.Close(in.socket)
}

// offloads is what 'ethtool -k' shows. It has the layout of the kernel's ethtool_gfeatures.
type offloads struct {
	command, size uint32
	blocks        [8]struct{ changeable, requested, active, _ uint32 }
}

// offload returns the state of one of a device's features. A device that is gone has none. It is asked
// every second, so it does without the library, which fetches all the names anew into a megabyte.
func (in *inspector) offload(device, feature string) ethtool.FeatureState {
	if len(in.bits) == 0 {
		in.bits, _ = in.tool.FeatureNames(device)
	}
	bit, known := in.bits[feature]
	all := offloads{command: unix.ETHTOOL_GFEATURES}
	all.size = uint32(len(all.blocks))
	request := struct {
		name [unix.IFNAMSIZ]byte
		data *offloads
		_    [16]byte
	}{data: &all}
	copy(request.name[:], device)
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(in.socket), unix.SIOCETHTOOL, uintptr(unsafe.Pointer(&request)))
	if !known || errno != 0 {
		return ethtool.FeatureState{}
	}
	block, mask := all.blocks[bit/32], uint32(1)<<(bit%32)
	return ethtool.FeatureState{
		Available: block.changeable&mask != 0,
		Requested: block.requested&mask != 0,
		Active:    block.active&mask != 0,
	}
}
