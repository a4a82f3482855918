package datapath

import (
	"slices"

	"golang.org/x/sys/unix"
)

// Capable reports whether this process has one of some capabilities.
func Capable(oneOf ...int) bool {
	var sets [2]unix.CapUserData
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	_ = unix.Capget(&header, &sets[0]) // fails only for another version
	return slices.ContainsFunc(oneOf, func(c int) bool { return sets[c/32].Effective>>(c%32)&1 != 0 })
}

// hasSpeculationBarriers reports whether the kernel puts those into the programs of this process.
func hasSpeculationBarriers() bool { return !Capable(unix.CAP_PERFMON, unix.CAP_SYS_ADMIN) }

// LockedMemoryLimit returns how many bytes this process may lock without CAP_IPC_LOCK.
func LockedMemoryLimit() uint64 {
	var limit unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit) // fails only for a limit that does not exist
	return limit.Cur
}
