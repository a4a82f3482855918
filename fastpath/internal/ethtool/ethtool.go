// Package ethtool reads and sets what 'ethtool -i', '-l' and '-k' show.
// It knows nothing of what Weir wants of a device.
//
// github.com/safchain/ethtool gives the kernel the address of a stack variable as a number.
// When the stack moves meanwhile, the answer is lost, and written over other memory.
package ethtool

import (
	"fmt"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	featureNames = 4 // the kernel's ETH_SS_FEATURES
	nameLen      = 32
	maxFeatures  = 256
)

// A Client asks about the devices of the network namespace in which it was opened.
type Client struct {
	socket int
	bits   atomic.Pointer[map[string]int] // of the features, which are the same for all devices
}

// Open returns a Client that must be closed.
func Open() (*Client, error) {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return &Client{socket: socket}, nil
}

// Close frees the socket.
func (c *Client) Close() error { return unix.Close(c.socket) }

// call sends a command, which has the layout of one of the kernel's structures, and takes the answer in it.
func (c *Client) call(device string, command unsafe.Pointer) error {
	request := struct {
		name [unix.IFNAMSIZ]byte
		data unsafe.Pointer
		_    [16]byte
	}{data: command}
	copy(request.name[:], device)
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(c.socket), unix.SIOCETHTOOL, uintptr(unsafe.Pointer(&request)))
	if errno != 0 {
		return errno
	}
	return nil
}

// Driver returns the name of a device's driver.
func (c *Client) Driver(device string) (string, error) {
	info, err := unix.IoctlGetEthtoolDrvinfo(c.socket, device)
	if err != nil {
		return "", err
	}
	return unix.ByteSliceToString(info.Driver[:]), nil
}

// Channels counts the queues that a device can have, and has.
type Channels struct {
	MaxRx, MaxTx, MaxOther, MaxCombined         uint32
	RxCount, TxCount, OtherCount, CombinedCount uint32
}

// Channels returns a device's numbers of queues.
func (c *Client) Channels(device string) (Channels, error) {
	get := struct {
		command uint32
		Channels
	}{command: unix.ETHTOOL_GCHANNELS}
	err := c.call(device, unsafe.Pointer(&get))
	return get.Channels, err
}

// A Feature is the state of one offload.
type Feature struct {
	Available bool // it can be changed
	Requested bool
	Active    bool
}

// Feature returns the state of one of a device's features.
func (c *Client) Feature(device, name string) (Feature, error) {
	block, mask, err := c.locate(device, name)
	if err != nil {
		return Feature{}, err
	}
	get := struct {
		command, size uint32
		blocks        [maxFeatures / 32]struct{ available, requested, active, _ uint32 }
	}{command: unix.ETHTOOL_GFEATURES, size: maxFeatures / 32}
	if err := c.call(device, unsafe.Pointer(&get)); err != nil {
		return Feature{}, err
	}
	b := get.blocks[block]
	return Feature{Available: b.available&mask != 0, Requested: b.requested&mask != 0, Active: b.active&mask != 0}, nil
}

// SetFeatures turns some of a device's features on or off, in one step.
func (c *Client) SetFeatures(device string, features map[string]bool) error {
	set := struct {
		command, size uint32
		blocks        [maxFeatures / 32]struct{ valid, requested uint32 }
	}{command: unix.ETHTOOL_SFEATURES}
	for name, on := range features {
		block, mask, err := c.locate(device, name)
		if err != nil {
			return err
		}
		set.blocks[block].valid |= mask
		if on {
			set.blocks[block].requested |= mask
		}
	}
	// The kernel takes only its own number of blocks, which it tells whoever asks for none.
	count := struct{ command, size uint32 }{command: unix.ETHTOOL_GFEATURES}
	if err := c.call(device, unsafe.Pointer(&count)); err != nil {
		return err
	}
	set.size = count.size
	return c.call(device, unsafe.Pointer(&set))
}

// locate returns the place of a feature's bit.
func (c *Client) locate(device, feature string) (block int, mask uint32, err error) {
	if c.bits.Load() == nil {
		if err := c.readNames(device); err != nil {
			return 0, 0, err
		}
	}
	bit, known := (*c.bits.Load())[feature]
	if !known {
		return 0, 0, fmt.Errorf("the kernel has no feature %q", feature)
	}
	return bit / 32, 1 << (bit % 32), nil
}

func (c *Client) readNames(device string) error {
	// The kernel writes as many names as it has, whatever room there is, so they are counted first.
	info := struct {
		command, _ uint32
		sets       uint64
		count      uint32
	}{command: unix.ETHTOOL_GSSET_INFO, sets: 1 << featureNames}
	if err := c.call(device, unsafe.Pointer(&info)); err != nil {
		return err
	}
	if info.count > maxFeatures {
		return fmt.Errorf("the kernel has %d features; the most is %d", info.count, maxFeatures)
	}
	get := struct {
		command, set, count uint32
		names               [maxFeatures][nameLen]byte
	}{command: unix.ETHTOOL_GSTRINGS, set: featureNames, count: info.count}
	if err := c.call(device, unsafe.Pointer(&get)); err != nil {
		return err
	}
	bits := make(map[string]int)
	for bit := range int(info.count) {
		bits[unix.ByteSliceToString(get.names[bit][:])] = bit
	}
	c.bits.Store(&bits)
	return nil
}
