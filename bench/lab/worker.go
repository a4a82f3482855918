package lab

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"
)

// SleepingWorker waits until a thread that is pinned to cpu sleeps, and returns its id.
func (w *Weir) SleepingWorker(t T, cpu int) (tid int) {
	t.Helper()
	Eventually(t, func() error {
		paths, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", w.PID()))
		for _, path := range paths {
			status, _ := os.ReadFile(path)
			pinned := strings.Contains(string(status), fmt.Sprintf("Cpus_allowed_list:\t%d\n", cpu))
			if pinned && strings.Contains(string(status), "(sleeping)") {
				_, err := fmt.Sscan(filepath.Base(filepath.Dir(path)), &tid)
				return err
			}
		}
		return fmt.Errorf("no thread sleeps on CPU %d alone", cpu)
	})
	return tid
}

// WhileStalled stops the first worker, and no other thread, for as long as f runs.
func (w *Weir) WhileStalled(t T, f func()) {
	t.Helper()
	tid := w.SleepingWorker(t, w.Status(t).Workers[0].CPU)
	runtime.LockOSThread() // a tracer is a thread
	defer runtime.UnlockOSThread()
	Check(t, errors.Join(unix.PtraceSeize(tid), unix.PtraceInterrupt(tid)))
	_, err := unix.Wait4(tid, nil, unix.WALL, nil)
	Check(t, err)
	defer func() { Check(t, unix.PtraceDetach(tid)) }()
	f()
}
