package lab

import (
	"fmt"
	"net/netip"
	"strings"
)

// SilentVIPs returns entries for the file: so many VIPs on the ports from 10000 up of the lab's IPv4 VIP, with
// further keys in flow style. They share out backends from which no answer ever comes, under fullnat or dsr-ipip.
func (l *Lab) SilentVIPs(t T, vips, backends int, keys string) string {
	t.Helper()
	network := netip.MustParsePrefix("198.18.0.0/15")
	l.Router.Sh(t, fmt.Sprint("ip route replace blackhole ", network))
	var entries strings.Builder
	addr := network.Addr()
	for i := range vips {
		var list []string
		for range backends / vips {
			addr = addr.Next()
			list = append(list, fmt.Sprintf("{address: %s}", addr))
		}
		fmt.Fprintf(&entries, "- {address: %s, port: %d, backends: [%s], %s}\n",
			l.VIP.V4, 10000+i, strings.Join(list, ", "), keys)
	}
	return entries.String()
}
