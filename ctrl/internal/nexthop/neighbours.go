package nexthop

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/vishvananda/netlink"
)

type neighbourKey struct {
	ifindex int
	addr    netip.Addr
}

// A neighbour mirrors an entry of the kernel's, and outlasts it: while a flushed
// entry is being resolved again, packets go on to the last known address.
type neighbour struct {
	state  int // NUD_NONE if the kernel has no entry
	static bool
	mac    [6]byte
	silent bool

	users   map[netip.Addr]struct{} // the watched addresses behind it
	gateway bool                    // of some route
}

// These are the states in which an entry has a hardware address.
const resolved = netlink.NUD_REACHABLE | netlink.NUD_STALE | netlink.NUD_DELAY | netlink.NUD_PROBE |

	netlink.NUD_PERMANENT | netlink.NUD_NOARP

// noEntry notes that the kernel has none for n.
func (n *neighbour) noEntry() {
	n.state = netlink.NUD_NONE
	n.static = false
}

func (n *neighbour) needed() bool { return n.gateway || len(n.users) > 0 }

func (w *Watcher) neighbour(key neighbourKey) *neighbour {
	n := w.neighbours[key]
	if n == nil {
		n = &neighbour{users: make(map[netip.Addr]struct{})}
		w.neighbours[key] = n
	}
	return n
}

// need returns a neighbour that is about to be used, and has it resolved.
func (w *Watcher) need(key neighbourKey) *neighbour {
	n := w.neighbour(key)
	if !n.needed() {
		w.refresh(key, n)
	}
	return n
}

func (w *Watcher) readNeighbours() error {
	entries, err := w.kernel.NeighList(0, netlink.FAMILY_ALL)
	if err != nil {
		return fmt.Errorf("list neighbours: %w", err)
	}
	for _, n := range w.neighbours {
		n.noEntry()
	}
	for i := range entries {
		w.learn(&entries[i], false)
	}
	return nil
}

// learn takes in one of the kernel's entries, and updates the paths and routes that depend on it.
func (w *Watcher) learn(entry *netlink.Neigh, deleted bool) {
	key := neighbourKey{entry.LinkIndex, addrOf(entry.IP)}
	if !key.addr.IsValid() || !slices.Contains(w.ifindexes, key.ifindex) || entry.Flags&netlink.NTF_PROXY != 0 {
		return
	}
	n := w.neighbour(key)
	before := *n
	n.state = entry.State
	n.static = entry.State&(netlink.NUD_PERMANENT|netlink.NUD_NOARP) != 0 || entry.Flags&netlink.NTF_EXT_LEARNED != 0
	switch {
	case deleted:
		n.noEntry()
	case n.state&resolved != 0 && len(entry.HardwareAddr) == len(n.mac):
		n.mac = [6]byte(entry.HardwareAddr)
		n.silent = false
	// Flushing an entry also reports it as failed, so only a failure to resolve it anew counts.
	case n.state == netlink.NUD_FAILED && before.state == netlink.NUD_INCOMPLETE && !w.askedWithoutCarrier(key):
		n.mac = [6]byte{}
		n.silent = true
	}
	if n.mac == before.mac && n.silent == before.silent {
		return
	}

	for addr := range n.users {
		w.setPath(addr, w.dests[addr].path)
	}
	if n.gateway && n.silent != before.silent { // the kernel may now prefer another route
		w.queue(staleSet{all: true})
	}
	if n.gateway {
		w.setHost(w.host)
	}
}

// By default the kernel gives a neighbour this long to answer.
const resolveTime = 3 * time.Second

// askedWithoutCarrier reports whether a resolution that has just failed began before its link had a carrier. Such a
// failure says nothing of the neighbour.
func (w *Watcher) askedWithoutCarrier(key neighbourKey) bool {
	return time.Since(w.carrierSince[key.ifindex]) < resolveTime
}

// refreshNeighbours keeps the needed ones resolved. Forwarded packets bypass the kernel, so it would let their
// neighbours go stale and then forget them.
func (w *Watcher) refreshNeighbours() {
	for key, n := range w.neighbours {
		if n.needed() {
			w.refresh(key, n)
		} else if n.state == netlink.NUD_NONE {
			delete(w.neighbours, key)
		}
	}
}

// refresh has the kernel act as if it had a packet for n. That would make a static entry dynamic.
func (w *Watcher) refresh(key neighbourKey, n *neighbour) {
	due := n.state == netlink.NUD_NONE || n.state == netlink.NUD_STALE || n.state == netlink.NUD_FAILED
	if w.passive || n.static || !due {
		return
	}
	err := w.kernel.NeighSet(&netlink.Neigh{
		LinkIndex:    key.ifindex,
		IP:           key.addr.AsSlice(),
		Flags:        netlink.NTF_USE,
		HardwareAddr: make(net.HardwareAddr, len(n.mac)), // the kernel checks its length, and then ignores it
	})
	if err != nil {
		if time.Since(w.warned) > time.Minute {
			w.warned = time.Now()
			w.log.Warn("cannot refresh a neighbour; with many backends on the link, "+
				"raise net.ipv4.neigh.default.gc_thresh3 and the same for IPv6", "address", key.addr, "error", err)
		}
		return
	}
	if n.state != netlink.NUD_STALE {
		n.state = netlink.NUD_INCOMPLETE // of which the kernel sends no event
	}
}
