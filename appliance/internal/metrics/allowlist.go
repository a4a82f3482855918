package metrics

import (
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"sync/atomic"
)

// An Allowlist says who may read /metrics, which names every VIP and backend.
// The zero Allowlist has loopback and the private ranges.
type Allowlist struct {
	ranges atomic.Pointer[[]netip.Prefix]
}

// RFC 6598's range, from which many clusters number their pods.
var sharedAddressSpace = netip.MustParsePrefix("100.64.0.0/10")

// Set replaces the ranges, also for connections that are open. Without any, the default holds.
func (l *Allowlist) Set(ranges []netip.Prefix) { l.ranges.Store(&ranges) }

func (l *Allowlist) allows(addr netip.Addr) bool {
	ranges := l.ranges.Load()
	if ranges == nil || len(*ranges) == 0 {
		return addr.IsLoopback() || addr.IsPrivate() || addr.IsLinkLocalUnicast() || sharedAddressSpace.Contains(addr)
	}
	return slices.ContainsFunc(*ranges, func(p netip.Prefix) bool { return p.Contains(addr) })
}

// restrict goes by the connection's address alone, since any client can write a header.
func (l *Allowlist) restrict(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		peer, _ := netip.ParseAddrPort(r.RemoteAddr) // an invalid address is in no range
		addr := peer.Addr().Unmap().WithZone("")
		if !l.allows(addr) {
			http.Error(w, fmt.Sprintf("%s may not read /metrics; add it to metricsAllow", addr), http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}
