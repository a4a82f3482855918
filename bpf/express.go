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
const MaxPorts = len(steerLink{}.Ports)

// CPUs that count in one shard contend for its cache lines, and each shard costs 32 bytes for each target.
const maxShards = 8

// Express is what the express programs of all interfaces share. Nothing of it is pinned: the programs keep it alive.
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
	targets, shards := int(m.shared[steerMapFlowTargets].MaxEntries()), min(1<<bits.Len(uint(runtime.NumCPU()-1)), maxShards)
	x := &Express{WeaklyOrdered: runtime.GOARCH != "amd64", maps: m, spec: m.spec.Copy(), own: make(map[string]*ebpf.Map), targets: targets}
	x.spec.Maps[steerMapExpressTraffic].MaxEntries = uint32(shards * targets)
	for _, name := range []string{steerMapExpressLinks, steerMapExpressTraffic, steerMapExpressCarried} {
		created, err := ebpf.NewMap(x.spec.Maps[name])
		if err != nil {
			return nil, errors.Join(fmt.Errorf("create BPF map %s: %w", name, err), x.Close())
		}
		x.own[name] = created
	}
	if x.memory, err = mapArray(x.own[steerMapExpressTraffic], unix.PROT_READ); err != nil {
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
	flag := map[bool]uint16{true: 1}
	value := steerLink{Mac: l.MAC, Mtu: uint32(l.MTU), TunnelMtu: uint32(l.TunnelMTU), Vlan: uint32(l.VLAN)}
	if len(l.Ports) <= MaxPorts {
		value.Active = uint32(len(l.Ports))
		for i, p := range l.Ports {
			port := &value.Ports[i]
			port.Ifindex, port.Returns, port.Accepts = uint32(p.Ifindex), flag[p.Returns], flag[p.Accepts]
		}
	}
	if w := l.Watch; w != nil {
		var addr [16]byte
		copy(addr[:], w.Addr.AsSlice())
		value.Watched, value.WatchedPort = 1, uint32(bits.ReverseBytes16(w.Port))
		value.WatchedAddr = [2]uint64{binary.LittleEndian.Uint64(addr[:]), binary.LittleEndian.Uint64(addr[8:])}
	}
	if err := x.own[steerMapExpressLinks].Put(uint32(n), &value); err != nil {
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

// Carried counts all its packets.
func (x *Express) Carried() (uint64, error) { return sum(x.own[steerMapExpressCarried], 0) }

// NewSteering loads the express program, which steers what it does not carry. It takes the number of the link for each VLAN id,
// and whether checksums may arrive unfinished.
func (x *Express) NewSteering(links map[uint16]int, unfinished bool) (*Steering, error) {
	spec := x.spec.Copy()
	if err := errors.Join(
		spec.Variables[steerVarTrafficTargets].Set(uint32(x.targets)), spec.Variables[steerVarTrafficShardMask].Set(uint32(len(x.traffic)/x.targets-1)),
		spec.Variables[steerVarMayBeUnfinished].Set(unfinished), spec.Variables[steerVarWeaklyOrdered].Set(x.WeaklyOrdered),
	); err != nil {
		return nil, err
	}
	return loadSteering(spec, steerProgWeirExpress, links, x.maps.shared, x.own)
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
