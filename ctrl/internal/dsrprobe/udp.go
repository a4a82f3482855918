package dsrprobe

import (
	"context"
	"syscall"

	"github.com/google/gopacket/layers"
)

// runUDP is the transfer of a UDP flow.
func (f *flow) runUDP(ctx context.Context, writes <-chan []byte, reads chan<- []byte) syscall.Errno {
	for {
		select {
		case <-ctx.Done():
			return syscall.ETIMEDOUT
		case data := <-writes:
			f.send(ctx, &layers.UDP{SrcPort: layers.UDPPort(f.port), DstPort: layers.UDPPort(f.to.Port())}, data)
		case in := <-f.inbox:
			if in.refused {
				return syscall.ECONNREFUSED
			}
			select {
			case reads <- in.payload:
			default: // the reader is behind, and a socket would drop it too
			}
		}
	}
}
