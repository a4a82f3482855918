package lab

import (
	"github.com/mdlayher/packet"

	"github.com/weir-lb/weir/fastpath/xsk"
)

// OpenQueue binds an AF_XDP socket to one of a port's queues.
func (p Port) OpenQueue(t T, queue int) *xsk.UMEM {
	t.Helper()
	queues := []xsk.Queue{{Ifindex: p.Interface(t, p.Link).Index, ID: queue}}
	umem := Inside(t, p.Host, func() (*xsk.UMEM, error) { return xsk.Open(queues, xsk.Config{}) })
	t.Cleanup(func() { _ = umem.Close() })
	return umem
}

// Inject sends frames, exactly as given, through a socket from OpenQueue.
func Inject(t T, umem *xsk.UMEM, frames ...[]byte) {
	t.Helper()
	for _, data := range frames {
		f, ok := umem.Alloc()
		if !ok {
			t.Fatalf("inject: no frame is free, since the peer is not taking any")
		}
		f.Len = uint32(len(data))
		copied := copy(umem.Bytes(f), data)
		Check(t, Equal("inject: bytes that fit a frame", copied, len(data)))
		queued := umem.Sockets[0].Send(f)
		if !queued {
			t.Fatalf("inject: the transmit ring is full, since the peer is not taking frames")
		}
		umem.Flush()
	}
}

// Transmit sends frames, exactly as given, out of a port. Unlike Inject, it works on any device, and takes no queue.
func (p Port) Transmit(t T, frames ...[]byte) {
	t.Helper()
	link := p.Interface(t, p.Link)
	conn := Inside(t, p.Host, func() (*packet.Conn, error) { return packet.Listen(link, packet.Raw, 0, nil) })
	defer func() { _ = conn.Close() }()
	for _, frame := range frames {
		_, err := conn.WriteTo(frame, &packet.Addr{HardwareAddr: frame[:6]})
		Check(t, err)
	}
}
