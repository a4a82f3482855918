package lab

import (
	"fmt"
	"os/exec"
	"syscall"

	"github.com/vishvananda/netns"
)

// A Sandbox is a Host with its own users, mounts and processes too, for programs
// that would otherwise change the machine. Its /run, /var/lib and /var/log start empty.
type Sandbox struct {
	*Host
	init *Process
}

// NewSandbox returns one that can read the machine's kernel settings and cgroups, and not write them.
func NewSandbox(t T, name string) *Sandbox {
	t.Helper()
	ids := []syscall.SysProcIDMap{{Size: 1 << 16}}
	cmd := exec.Command("sh", "-ec", `
		mount --make-rprivate /
		mount -t proc proc /proc
		for dir in /proc/sys/vm /proc/sys/kernel /proc/sys/fs; do mount --bind -o ro $dir $dir; done
		for dir in $(findmnt -n -l -o TARGET -t cgroup,cgroup2); do mount -o remount,bind,ro $dir; done
		for dir in /run /var/lib /var/log; do mount -t tmpfs -o mode=755 tmpfs $dir; done
		mount --make-rshared /
		test ! -w /proc/sys/vm/overcommit_memory
		echo confined
		while :; do sleep 3600; done`) // as process 1, the shell reaps orphans, and its end is that of all
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET | syscall.CLONE_NEWNS |
			syscall.CLONE_NEWPID | syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC,
		UidMappings:                ids,
		GidMappings:                ids,
		GidMappingsEnableSetgroups: true,
	}
	s := &Sandbox{init: NewHost(t, name).start(t, cmd)}
	t.Cleanup(s.init.Kill)
	Eventually(t, func() error { return Contains(s.init.Output(), "confined") })
	ns, err := netns.GetFromPid(s.init.PID())
	Check(t, err)
	s.Host = newHost(t, name, ns)
	return s
}

// Inside returns the arguments with which nsenter runs a command in all of the Sandbox's namespaces.
func (s *Sandbox) Inside(command ...string) []string {
	return append([]string{"--all", "--target", fmt.Sprint(s.init.PID())}, command...)
}
