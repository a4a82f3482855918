package main

import (
	"fmt"
	"net"
	"runtime"
	"time"

	"github.com/cilium/ebpf/link"

	"github.com/weir-lb/weir/bench/internal/peers"
	"github.com/weir-lb/weir/fastpath/xsk"
)

const (
	bareCommand = "bare-loop"
	bareReady   = "forwarding"
	batchSize   = 64
)

// bareLoop returns each datagram to its sender: a worker without an engine, and
// so the limit of any AF_XDP forwarder. It returns only with an error.
func bareLoop(name string) error {
	iface, err := net.InterfaceByName(name)
	if err != nil {
		return err
	}
	programs, err := peers.Load(0)
	if err != nil {
		return err
	}
	defer func() { _ = programs.Close() }()
	options := link.XDPOptions{Program: programs.Redirect, Interface: iface.Index, Flags: link.XDPDriverMode}
	attached, err := link.AttachXDP(options)
	if err != nil {
		return err
	}
	defer func() { _ = attached.Close() }()
	umem, err := xsk.Open([]xsk.Queue{{Ifindex: iface.Index}}, xsk.Config{Copy: true})
	if err != nil {
		return err
	}
	poller, err := xsk.NewPoller()
	if err != nil {
		return err
	}
	poller.Watch(umem)
	socket := umem.Sockets[0]
	if err := programs.Sockets.Put(uint32(0), uint32(socket.FD())); err != nil {
		return err
	}
	runtime.GOMAXPROCS(3) // as Weir sets it for one worker
	runtime.LockOSThread()
	if err := pinThread(forwarderCPU); err != nil {
		return err
	}
	fmt.Println(bareReady)

	frames := make([]xsk.Frame, 4*batchSize) // as many for each flush as a worker takes
	for {
		n := socket.Receive(frames)
		for _, f := range frames[:n] {
			b := umem.Bytes(f)
			*(*[6]byte)(b), *(*[6]byte)(b[6:]) = [6]byte(b[6:]), [6]byte(b) // swaps the MAC addresses
			if queued := socket.Send(f); !queued {
				umem.Free(f)
			}
		}
		umem.Flush()
		if n == 0 {
			if err := poller.Wait(time.Second); err != nil {
				return err
			}
		}
	}
}
