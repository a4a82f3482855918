package health

import (
	"errors"
	"slices"
	"syscall"
	"time"
)

// A timeout that is noticed this much later shows that the process was not running. The answer may
// have come in time, or the question may never have left.
const lateness = 100 * time.Millisecond

// errLate marks such a timeout.
var errLate = errors.New("the process was stalled")

// A lateError reads as the timeout that it is.
type lateError struct{ error }

func (e lateError) Unwrap() []error { return []error{e.error, errLate} }

// localFaults come from this machine's kernel, before a packet has left. Forwarded packets do not pass there.
var localFaults = []syscall.Errno{
	syscall.EMFILE, syscall.ENFILE, // no descriptor
	syscall.ENOBUFS, syscall.ENOMEM, // no memory, or no room for a neighbour
	syscall.EADDRNOTAVAIL, syscall.EADDRINUSE, syscall.EAGAIN, // no source address or port
	syscall.EPERM, // its own firewall, or a full conntrack table
}

// isLocalFault reports whether a failure says nothing of the backend.
func isLocalFault(err error) bool {
	errno, ok := errors.AsType[syscall.Errno](err)
	return ok && slices.Contains(localFaults, errno)
}
