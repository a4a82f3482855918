package fastpath

import (
	"time"

	"golang.org/x/sys/unix"
)

var epoch, epochMonotonic = func() (time.Time, time.Duration) {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // fails only for a clock that does not exist
	return time.Now(), time.Duration(now.Nano())
}()

// monotonic reads CLOCK_MONOTONIC, the clock of bpf_ktime_get_ns, without a system call.
func monotonic() time.Duration { return epochMonotonic + time.Since(epoch) }
