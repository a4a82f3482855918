// Package mapped gives types to memory that the Go collector does not manage.
// It knows nothing of those types, which must hold no pointers.
package mapped

import (
	"fmt"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// As views memory, which must be aligned for T, as an array of T.
func As[T any](memory []byte) []T {
	var element T
	return unsafe.Slice((*T)(unsafe.Pointer(&memory[0])), len(memory)/int(unsafe.Sizeof(element)))
}

// Cast views an element as another type of the same size and alignment.
func Cast[To, From any](element *From) *To { return (*To)(unsafe.Pointer(element)) }

// New returns n zeroed, page-aligned elements that cost memory only once they
// are written. They are valid for as long as owner is reachable.
func New[T, Owner any](owner *Owner, n int) ([]T, error) {
	var element T
	size := n * int(unsafe.Sizeof(element))
	const flags = unix.MAP_PRIVATE | unix.MAP_ANONYMOUS | unix.MAP_NORESERVE
	memory, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, flags)
	if err != nil {
		return nil, fmt.Errorf("reserve %d bytes: %w", size, err)
	}
	runtime.AddCleanup(owner, func(memory []byte) { _ = unix.Munmap(memory) }, memory)
	return As[T](memory), nil
}
