// Package clock reads the clock that Go and the BPF programs share.
package clock

import (
	"time"

	"golang.org/x/sys/unix"
)

var epoch, epochMonotonic = readBoth()

func readBoth() (time.Time, time.Duration) {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // fails only for a clock that does not exist
	return time.Now(), time.Duration(now.Nano())
}

// Now reads CLOCK_MONOTONIC, the clock of bpf_ktime_get_ns, without a system call.
func Now() time.Duration { return epochMonotonic + time.Since(epoch) }

// WallOffset is what takes Now to the time since 1970. It changes when the machine's clock is set.
func WallOffset() time.Duration { return time.Duration(time.Now().UnixNano()) - Now() }
