package lab

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// MountBPF gives h's programs a BPF file system of their own at /sys/fs/bpf, as most machines have.
// Until then they have none.
func (h *Host) MountBPF(t T) {
	t.Helper()
	Check(t, h.launcher.do(func() error { return unix.Mount("bpf", bpfMountPoint, "bpf", 0, "mode=700") }))
}

// BPFDir returns the path of a folder that could be made on a BPF file system of its own.
func (h *Host) BPFDir(t T) string {
	t.Helper()
	return h.Mount(t, "bpf", "mode=700") + "/weir"
}

// Mount returns the path of a new file system.
// It is mounted in the namespace of a process that only waits, and so goes when the lab does.
func (h *Host) Mount(t T, kind, options string) string {
	t.Helper()
	// The process drops its capabilities, or only one that has them all could look into its root.
	const script = `mount -t "$1" -o "$2" none "$0"
		exec setpriv --bounding-set=-all sh -c 'echo mounted; exec sleep infinity'`
	dir := TempDir(t)
	p := h.Start(t, "unshare", "--mount", "sh", "-ec", script, dir, kind, options)
	Eventually(t, func() error { return Contains(p.Output(), "mounted") })
	return fmt.Sprintf("/proc/%d/root%s", p.PID(), dir)
}
