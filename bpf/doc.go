// Package bpf holds the kernel's programs and loads them: those for XDP, with the maps that they
// share with the workers, and the one that ends tunnels on a backend. Its Go knows the size of the
// flow table's arrays, but not their meaning.
//
// xdp.c and decap.c are the entries of their hooks. These headers serve any hook:
//
//	table.h     the flow table's layout
//	parse.h     reading packets, and the limits of the oldest verifier
//	flow.h      finding a packet's flow, and whether that needs a worker
//	steer.h     whether a packet is ours
//	lane.h      the express lane's links and counters
//	deadline.h  how long pinned programs outlast their process
//	checksum.h  the Internet checksum
package bpf

// With 32-bit registers, the compiler would spill them as the narrow stores that parse.h warns of.
//go:generate go tool bpf2go -target bpfel -tags linux xdp xdp.c -- -mcpu=v2
//go:generate go tool bpf2go -target bpfel -tags linux decap decap.c
