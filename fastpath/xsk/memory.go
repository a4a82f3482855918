package xsk

import (
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Every pointer cast of the package is in this file.

func wordAt(memory []byte, offset uint64) *atomic.Uint32 {
	return (*atomic.Uint32)(unsafe.Pointer(&memory[offset]))
}

func entriesAt[E entry](memory []byte, offset uint64, n int) []E {
	return unsafe.Slice((*E)(unsafe.Pointer(&memory[offset])), n)
}

func sizeOf[E entry]() int {
	var e E
	return int(unsafe.Sizeof(e))
}

func addressOf(memory []byte) uint64 {
	return uint64(uintptr(unsafe.Pointer(&memory[0])))
}

type option interface {
	unix.XDPMmapOffsets | unix.XDPStatistics | unix.XDPUmemReg
}

func getOption[O option](fd, name int, value *O) error {
	size := uint32(unsafe.Sizeof(*value))
	_, _, errno := unix.Syscall6(unix.SYS_GETSOCKOPT, uintptr(fd), unix.SOL_XDP, uintptr(name),
		uintptr(unsafe.Pointer(value)), uintptr(unsafe.Pointer(&size)), 0)
	return asError(errno)
}

func setOption[O option](fd, name int, value *O) error {
	_, _, errno := unix.Syscall6(unix.SYS_SETSOCKOPT, uintptr(fd), unix.SOL_XDP, uintptr(name),
		uintptr(unsafe.Pointer(value)), unsafe.Sizeof(*value), 0)
	return asError(errno)
}

func asError(errno unix.Errno) error {
	if errno != 0 {
		return errno
	}
	return nil
}
