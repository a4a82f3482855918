package bpf

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"net/netip"
	"runtime"
	"sync/atomic"
	"unsafe"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"
)

// MaxPorts is the most ports over which the express lane spreads a link's flows.
const MaxPorts = len(xdpLink{}.Ports)

// CPUs that count in one shard contend for its cache lines, and each shard costs 32 bytes for each target.
const maxShards = 8

// Express is what the express programs of all interfaces share.
// Nothing of it is pinned: the programs keep it alive.
type Express struct {
	// WeaklyOrdered has programs that are loaded later order their loads, as all processors but x86 need.
	WeaklyOrdered bool

	maps    *Maps
	spec    *ebpf.CollectionSpec
	own     map[string]*ebpf.Map
	memory  []byte
	traffic []traffic
	targets int
}

type traffic struct{ packets, bytes [2]uint64 }

// NewExpress prepares an express lane over m. It carries nothing until SetLink.
func NewExpress(m *Maps) (_ *Express, err error) {
	targets := int(m.shared[xdpMapFlowTargets].MaxEntries())
	shards := min(1<<bits.Len(uint(runtime.NumCPU()-1)), maxShards) // a power of two
	x := &Express{
		WeaklyOrdered: runtime.GOARCH != "amd64",
		maps:          m,
		spec:          m.spec.Copy(),
		own:           make(map[string]*ebpf.Map),
		targets:       targets,
	}
	x.spec.Maps[xdpMapExpressTraffic].MaxEntries = uint32(shards * targets)
	for _, name := range []string{xdpMapExpressLinks, xdpMapExpressTraffic, xdpMapExpressCarried} {
		created, err := ebpf.NewMap(x.spec.Maps[name])
		if err != nil {
			return nil, errors.Join(fmt.Errorf("create BPF map %s: %w", name, err), x.Close())
		}
		x.own[name] = created
	}
	x.memory, err = mapArray(x.own[xdpMapExpressTraffic], unix.PROT_READ)
	if err != nil {
		return nil, errors.Join(err, x.Close())
	}
	x.traffic = unsafe.Slice((*traffic)(unsafe.Pointer(&x.memory[0])), shards*targets)
	return x, nil
}

// A Link is an interface, as the express lane needs to know it.
type Link struct {
	MAC            uint64 // as on the wire
	MTU, TunnelMTU int
	VLAN           uint16
	Ports          []Port // the active ones; with more than MaxPorts, none is used
	Watch          *Watch // of the packets that arrive on it; nil for none
}

// A Watch keeps out of the lane the flows that have an address and a port, at any end. Zero matches all.
type Watch struct {
	Addr netip.Addr
	Port uint16
}

// A Port is a device under a Link. What cannot leave by it goes to the workers.
type Port struct {
	Ifindex int
	Returns bool // it can send what it has received
	Accepts bool // it can send what another has received
}

// SetLink describes the n-th link.
func (x *Express) SetLink(n int, l Link) error {
	value := xdpLink{Mac: l.MAC, Mtu: uint32(l.MTU), TunnelMtu: uint32(l.TunnelMTU), Vlan: uint32(l.VLAN)}
	if len(l.Ports) <= MaxPorts {
		value.Active = uint32(len(l.Ports))
		for i, p := range l.Ports {
			port := &value.Ports[i]
			port.Ifindex = uint32(p.Ifindex)
			port.Returns = flag[uint16](p.Returns)
			port.Accepts = flag[uint16](p.Accepts)
		}
	}
	if w := l.Watch; w != nil {
		var addr [16]byte
		copy(addr[:], w.Addr.AsSlice())
		value.Watched = 1
		value.WatchedPort = uint32(bits.ReverseBytes16(w.Port))
		value.WatchedAddr = [2]uint64{binary.LittleEndian.Uint64(addr[:]), binary.LittleEndian.Uint64(addr[8:])}
	}
	if err := x.own[xdpMapExpressLinks].Put(uint32(n), &value); err != nil {
		return fmt.Errorf("tell the express lane of an interface: %w", err)
	}
	return nil
}

// Traffic returns what the lane has carried for a target's id: from clients, and then to them.
func (x *Express) Traffic(id uint32) (packets, bytes [2]uint64) {
	for n := int(id); n < len(x.traffic); n += x.targets {
		for side := range packets {
			packets[side] += atomic.LoadUint64(&x.traffic[n].packets[side])
			bytes[side] += atomic.LoadUint64(&x.traffic[n].bytes[side])
		}
	}
	return packets, bytes
}

// Carried counts all the packets that the lane has carried.
func (x *Express) Carried() (uint64, error) { return sum(x.own[xdpMapExpressCarried], 0) }

// NewSteering loads the express program, which steers what it does not carry.
// It takes the number of the link for each VLAN id, and whether checksums may arrive unfinished.
func (x *Express) NewSteering(links map[uint16]int, unfinished bool) (*Steering, error) {
	spec := x.spec.Copy()
	shards := len(x.traffic) / x.targets
	err := errors.Join(
		spec.Variables[xdpVarTrafficTargets].Set(uint32(x.targets)),
		spec.Variables[xdpVarTrafficShardMask].Set(uint32(shards-1)),
		spec.Variables[xdpVarMayBeUnfinished].Set(unfinished),
		spec.Variables[xdpVarWeaklyOrdered].Set(x.WeaklyOrdered),
	)
	if err != nil {
		return nil, err
	}
	return loadSteering(spec, xdpProgWeirExpress, links, x.maps.shared, x.own)
}

// Close releases the maps. A program that is attached goes on.
func (x *Express) Close() (err error) {
	if x.memory != nil {
		err = unix.Munmap(x.memory)
	}
	for _, m := range x.own {
		err = errors.Join(err, m.Close())
	}
	return err
}
