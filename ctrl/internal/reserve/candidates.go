package reserve

import (
	"slices"

	"golang.org/x/sys/unix"
)

// Each port costs the kernel a socket, of 2 to 3 KiB.
const maxPorts = 16384

// Limit returns how many ports of each protocol may be held. It leaves half the process's descriptors to other uses.
func Limit() int {
	var files unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &files) != nil {
		return maxPorts
	}
	return int(min(maxPorts, files.Cur/4))
}

// Candidates picks at most limit of the ephemeral ports, and no more than half of them. Both lists are sorted.
//
// They come from the top, where fewest servers listen. Their parity is not that of low, the start of the kernel's
// range, because connect() tries those last: so it is not slowed, and leaves them alone during a restart.
// They depend on nothing that is in use, so the next process holds the ports of the flows that it inherits.
func Candidates(ephemeral []uint16, low uint16, limit int, excluded func(port uint16) bool) []uint16 {
	limit = min(limit, len(ephemeral)/2)
	var ports []uint16
	for _, port := range slices.Backward(ephemeral) {
		if len(ports) < limit && port%2 != low%2 && !excluded(port) {
			ports = append(ports, port)
		}
	}
	slices.Reverse(ports)
	return ports
}

// Intersect returns the ports that are in both of two sorted lists.
func Intersect(a, b []uint16) []uint16 {
	return slices.DeleteFunc(slices.Clone(a), func(port uint16) bool { return !has(b, port) })
}

func has(sorted []uint16, port uint16) bool {
	_, found := slices.BinarySearch(sorted, port)
	return found
}
