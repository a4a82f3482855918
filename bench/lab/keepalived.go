package lab

import "path/filepath"

// Keepalived runs keepalived's VRRP with a configuration, and with a /run of its own.
func (h *Host) Keepalived(t T, config string) *Process {
	t.Helper()
	const script = `mount -t tmpfs none /run
		exec keepalived --dont-fork --log-console --no-syslog --vrrp --use-file "$0"`
	path := WriteFile(t, filepath.Join(TempDir(t), "keepalived.conf"), config)
	return h.Start(t, "unshare", "--mount", "sh", "-ec", script, path)
}
