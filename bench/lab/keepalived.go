package lab

import (
	"net/netip"
	"path/filepath"
	"strings"
)

// Keepalived runs its VRRP with a configuration, and with a /run of its own.
func (h *Host) Keepalived(t T, config string) *Process {
	t.Helper()
	path := WriteFile(t, filepath.Join(TempDir(t), "keepalived.conf"), config)
	return h.Start(t, "unshare", "--mount", "sh", "-ec", `mount -t tmpfs none /run; exec keepalived --dont-fork --log-console --no-syslog --vrrp --use-file "$0"`, path)
}

// Has reports whether the kernel has an address on an interface.
func (p Port) Has(t T, addr netip.Addr) bool {
	t.Helper()
	return strings.Contains(p.Run(t, "ip", "-brief", "address", "show", "dev", p.Link), " "+addr.String()+"/")
}

// NeighbourMAC returns what h has for addr in its cache, if anything.
func (h *Host) NeighbourMAC(t T, addr netip.Addr) string {
	t.Helper()
	_, rest, _ := strings.Cut(h.Run(t, "ip", "neigh", "show", addr.String()), "lladdr ")
	mac, _, _ := strings.Cut(rest, " ")
	return mac
}
