package table

import (
	"math"
	"net/netip"
	"sync/atomic"
	"time"
)

// SyncState is what flow sync knows of the other appliances.
type SyncState struct {
	syncedUntil atomic.Int64
	peerSources atomic.Pointer[AddrSet]
}

// AlwaysSynced is the SyncedUntil of an appliance that waits for no other.
const AlwaysSynced = time.Duration(math.MaxInt64)

// SyncedUntil returns a time, as package clock has it. All flows that other appliances had by then are in the table.
func (s *SyncState) SyncedUntil() time.Duration { return time.Duration(s.syncedUntil.Load()) }

// HasPeers reports whether other appliances may have flows, or have begun handshakes.
func (s *SyncState) HasPeers() bool { return s.SyncedUntil() != AlwaysSynced }

// SetSyncedUntil may move the time either way.
func (s *SyncState) SetSyncedUntil(t time.Duration) { s.syncedUntil.Store(int64(t)) }

// PeerSources returns the addresses from which the other appliances' flows come. A change gives a new pointer.
func (s *SyncState) PeerSources() *AddrSet { return s.peerSources.Load() }

// SetPeerSources replaces them.
func (s *SyncState) SetPeerSources(addrs []netip.Addr) { s.peerSources.Store(new(newAddrSet(addrs))) }

// An AddrSet never changes.
type AddrSet map[netip.Addr]bool

func newAddrSet(addrs []netip.Addr) AddrSet {
	set := make(AddrSet, len(addrs))
	for _, addr := range addrs {
		set[addr] = true
	}
	return set
}
