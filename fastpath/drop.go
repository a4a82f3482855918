package fastpath

// A dropReason says why a packet was not forwarded.
type dropReason uint8

const (
	// These are also counted for each service.
	dropRateLimited dropReason = iota
	dropNoBackend
	dropNoFlow
	dropNoPort
	dropTableFull
	dropConnectionLimit
	dropBadSource
	dropOutOfRange

	dropClosedPort
	dropContended
	dropNoNextHop
	dropTTL
	dropTooBig
	dropTxFull
	dropMalformed
	dropFragment
	dropStrayError
	dropUnsupported
	dropOtherHost
	dropFirewall
	dropBandwidth
	dropLoop

	dropReasons
	serviceDropReasons = dropClosedPort
)

// The names are metric labels, and so a promise.
func (r dropReason) String() string {
	return [dropReasons]string{
		dropRateLimited:     "rate_limited",
		dropNoBackend:       "no_backend",
		dropNoFlow:          "no_flow",
		dropNoPort:          "no_source_port",
		dropTableFull:       "table_full",
		dropContended:       "contended",
		dropConnectionLimit: "connection_limit",
		dropBadSource:       "bad_source",
		dropOutOfRange:      "source_range",
		dropClosedPort:      "closed_port",
		dropNoNextHop:       "no_next_hop",
		dropTTL:             "ttl_expired",
		dropTooBig:          "too_big",
		dropTxFull:          "tx_full",
		dropMalformed:       "malformed",
		dropFragment:        "fragment",
		dropStrayError:      "stray_error",
		dropUnsupported:     "unsupported",
		dropOtherHost:       "other_host",
		dropFirewall:        "firewall",
		dropBandwidth:       "bandwidth",
		dropLoop:            "loop",
	}[r]
}

// droppedSince names a reason whose count has grown, if any has.
func (e *engine) droppedSince(before *[dropReasons]counter) string {
	for why := range dropReasons {
		if e.count.drops[why] != before[why] {
			return why.String()
		}
	}
	return ""
}
