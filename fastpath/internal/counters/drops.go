package counters

import "sync/atomic"

// A DropReason says why a packet was not forwarded.
type DropReason uint8

// The reasons. Those before DropClosedPort are also counted for each service, and fill its Row.
const (
	DropRateLimited DropReason = iota
	DropNoBackend
	DropNoFlow
	DropNoPort
	DropTableFull
	DropConnectionLimit
	DropBadSource
	DropOutOfRange

	DropClosedPort
	DropContended
	DropNoNextHop
	DropTTL
	DropTooBig
	DropTxFull
	DropMalformed
	DropFragment
	DropStrayError
	DropUnsupported
	DropOtherHost
	DropFirewall
	DropBandwidth
	DropLoop
	DropSourceLimit

	dropReasons
	serviceDropReasons = DropClosedPort
)

// The names are metric labels, so they never change.
var dropNames = [dropReasons]string{
	DropRateLimited:     "rate_limited",
	DropNoBackend:       "no_backend",
	DropNoFlow:          "no_flow",
	DropNoPort:          "no_source_port",
	DropTableFull:       "table_full",
	DropConnectionLimit: "connection_limit",
	DropBadSource:       "bad_source",
	DropOutOfRange:      "source_range",
	DropClosedPort:      "closed_port",
	DropContended:       "contended",
	DropNoNextHop:       "no_next_hop",
	DropTTL:             "ttl_expired",
	DropTooBig:          "too_big",
	DropTxFull:          "tx_full",
	DropMalformed:       "malformed",
	DropFragment:        "fragment",
	DropStrayError:      "stray_error",
	DropUnsupported:     "unsupported",
	DropOtherHost:       "other_host",
	DropFirewall:        "firewall",
	DropBandwidth:       "bandwidth",
	DropLoop:            "loop",
	DropSourceLimit:     "source_limit",
}

func (r DropReason) String() string { return dropNames[r] }

// Drops is indexed by DropReason.
type Drops [dropReasons]Counter

// ByReason is for any goroutine.
func (d *Drops) ByReason() map[string]uint64 { return byReason(d[:]) }

// Since names a reason whose count has grown, or returns the empty string. It is for the goroutine that counts.
func (d *Drops) Since(before *Drops) string {
	for reason := range dropReasons {
		if d[reason] != before[reason] {
			return reason.String()
		}
	}
	return ""
}

func byReason(drops []Counter) map[string]uint64 {
	named := make(map[string]uint64, len(drops))
	for reason := range drops {
		named[DropReason(reason).String()] = drops[reason].Load()
	}
	return named
}

// PolicyDrops counts, by worker, what a policy has dropped for one service. The service's Row has no room for that.
type PolicyDrops []struct {
	Firewall, Bandwidth atomic.Uint64
	_                   [48]byte // a cache line for each worker
}

// AddTo adds them to counts by reason.
func (d PolicyDrops) AddTo(drops map[string]uint64) {
	for i := range d {
		drops[DropFirewall.String()] += d[i].Firewall.Load()
		drops[DropBandwidth.String()] += d[i].Bandwidth.Load()
	}
}
