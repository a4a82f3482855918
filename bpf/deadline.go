package bpf

import (
	"sync/atomic"
	"time"
	"unsafe"
)

func (m *Maps) deadlineWord() *atomic.Int64 {
	return (*atomic.Int64)(unsafe.Pointer(&m.deadline[0]))
}

// Deadline returns what SetDeadline stored last, in any process.
func (m *Maps) Deadline() time.Duration { return time.Duration(m.deadlineWord().Load()) }

// SetDeadline takes a time of CLOCK_MONOTONIC, or zero for never. From then on the express lane
// carries nothing, and a packet whose queue has no socket goes to the kernel.
func (m *Maps) SetDeadline(at time.Duration) { m.deadlineWord().Store(int64(at)) }
