package lab

import "fmt"

// BPFDir returns the path of a folder that could be made on a BPF file system of its own. That
// is mounted where only a waiting process sees it, and so goes with all its pins when the lab does.
func (h *Host) BPFDir(t T) string {
	t.Helper()
	dir := TempDir(t)
	// It drops its capabilities, or only a process that has them all could look into it.
	p := h.Start(t, "unshare", "--mount", "sh", "-ec", `mount -t bpf bpf "$0"; exec setpriv --bounding-set=-all sh -c 'echo mounted; exec sleep infinity'`, dir)
	Eventually(t, func() error { return Contains(p.Output(), "mounted") })
	return fmt.Sprintf("/proc/%d/root%s/weir", p.PID(), dir)
}
