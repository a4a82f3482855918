// Package pressure tells the operator which VIPs are under a SYN flood, or refuse flows for want of slots or source
// ports, and what to do. None of that makes an appliance unready: its traffic would only overload the next one.
package pressure

import (
	"fmt"
	"slices"
	"strings"

	"github.com/weir-lb/weir/ctrl/internal/decide"
	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/fastpath"
)

// A Reason is what a VIP suffers from. A shortage has the name of the drops that it causes.
type Reason string

// The reasons.
const (
	SYNFlood     Reason = "syn_flood"
	TableFull    Reason = "table_full"
	NoSourcePort Reason = "no_source_port"
)

// A condition is a Reason with the words for it.
type condition struct {
	reason               Reason
	holds                func(fastpath.Pressure) bool
	began, advice, ended string
}

var conditions = [...]condition{{
	reason: SYNFlood,
	holds:  func(p fastpath.Pressure) bool { return p.SYNFlood },
	began:  "the SYN proxy is on, since half-open connections pile up as in a SYN flood",
	advice: "real clients still connect; if there is no flood, check that the backends answer",
	ended:  "the SYN proxy is off again",
}, {
	reason: TableFull,
	holds:  func(p fastpath.Pressure) bool { return p.NoSlots },
	began:  "new flows are refused, since the flow table is full or nearly so",
	advice: "raise maxFlows, or limit clients with maxConnectionsPerSource",
	ended:  "new flows are no longer refused for a full flow table",
}, {
	reason: NoSourcePort,
	holds:  func(p fastpath.Pressure) bool { return p.NoPorts && !isElastic(p) },
	began:  "new flows are refused, since the source ports to the backends are exhausted or nearly so",
	advice: "add backends or snat.addresses (with VRRP, snatAddresses), or limit clients with maxConnectionsPerSource",
	ended:  "new flows are no longer refused for want of source ports",
}, {
	reason: NoSourcePort,
	holds:  func(p fastpath.Pressure) bool { return p.NoPorts && isElastic(p) },
	began:  "outbound flows are refused, since the source ports to some destination are exhausted or nearly so",
	advice: "spread the inside hosts over more elastic IPs",
	ended:  "outbound flows are no longer refused for want of source ports",
}}

func isElastic(p fastpath.Pressure) bool { return decide.VIPKey(p.Key).IsElastic() }

// vips lists those that are in the condition, in order.
func (c *condition) vips(pressures []fastpath.Pressure) (keys []model.Key) {
	for _, p := range pressures {
		if c.holds(p) {
			keys = append(keys, decide.VIPKey(p.Key))
		}
	}
	slices.SortFunc(keys, model.Key.Compare)
	return keys
}

// So many VIPs are named for each condition. A full table may strike thousands at once.
const maxNamed = 10

// A Status describes the VIPs that suffer from one thing.
type Status struct {
	Reason  Reason   `json:"reason"`
	VIPs    []string `json:"vips"`  // the first few
	Count   int      `json:"count"` // of all
	Message string   `json:"message"`
}

// Summarise has an entry for each condition that some VIP is in.
func Summarise(pressures []fastpath.Pressure) (list []Status) {
	for _, c := range conditions {
		keys := c.vips(pressures)
		if len(keys) == 0 {
			continue
		}
		s := Status{Reason: c.reason, Count: len(keys)}
		for _, key := range keys[:min(len(keys), maxNamed)] {
			s.VIPs = append(s.VIPs, key.String())
		}
		names := strings.Join(s.VIPs, ", ")
		if more := s.Count - len(s.VIPs); more > 0 {
			names += fmt.Sprintf(" and %d more", more)
		}
		s.Message = fmt.Sprintf("%s: %s (%s); %s", names, c.began, c.reason, c.advice)
		list = append(list, s)
	}
	return list
}

// Reasons lists those of one VIP.
func Reasons(p fastpath.Pressure) (list []Reason) {
	for _, c := range conditions {
		if c.holds(p) {
			list = append(list, c.reason)
		}
	}
	return list
}
