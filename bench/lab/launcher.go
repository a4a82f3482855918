package lab

import (
	"errors"
	"fmt"
	"runtime"

	"golang.org/x/sys/unix"
)

const bpfMountPoint = "/sys/fs/bpf"

// A launcher is a thread with a mount namespace of its own, which the programs of one host inherit.
// There the machine's BPF file system is covered, so that no appliance pins anything in it by default.
type launcher struct {
	jobs chan func()
	done chan struct{}
}

func newLauncher(t T) *launcher {
	t.Helper()
	l := &launcher{jobs: make(chan func()), done: make(chan struct{})}
	t.Cleanup(func() { close(l.done) })
	ready := make(chan error)
	go l.serve(ready)
	Check(t, <-ready)
	return l
}

// serve keeps its thread locked to the end, so that the runtime never uses it again.
func (l *launcher) serve(ready chan<- error) {
	runtime.LockOSThread()
	if unix.Gettid() == unix.Getpid() { // the main thread cannot end, and /proc/self shows its mounts
		defer runtime.UnlockOSThread()
		other := make(chan error)
		go l.serve(other)
		ready <- <-other
		return
	}
	ready <- coverBPFMount()
	for {
		select {
		case job := <-l.jobs:
			job()
		case <-l.done:
			return
		}
	}
}

func coverBPFMount() error {
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return fmt.Errorf("create a mount namespace: %w", err)
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return fmt.Errorf("keep the lab's mounts from the machine: %w", err)
	}
	err := unix.Mount("none", bpfMountPoint, "tmpfs", unix.MS_RDONLY, "")
	if err != nil && !errors.Is(err, unix.ENOENT) {
		return fmt.Errorf("cover %s: %w", bpfMountPoint, err)
	}
	return nil
}

// do runs f on the thread.
func (l *launcher) do(f func() error) error {
	result := make(chan error)
	select {
	case l.jobs <- func() { result <- f() }:
		return <-result
	case <-l.done:
		return errors.New("the host is gone")
	}
}
