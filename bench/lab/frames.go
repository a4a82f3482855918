package lab

import (
	"time"

	"github.com/mdlayher/packet"
	"golang.org/x/sys/unix"

	"github.com/weir-lb/weir/fastpath/xsk"
)

// OpenQueue binds an AF_XDP socket to one of a port's queues.
func (p Port) OpenQueue(t T, queue int) (umem *xsk.UMEM) {
	t.Helper()
	queues := []xsk.Queue{{Ifindex: p.Interface(t, p.Link).Index, ID: queue}}
	Check(t, p.Do(func() (err error) { umem, err = xsk.Open(queues, xsk.Config{}); return err }))
	t.Cleanup(func() { _ = umem.Close() })
	return umem
}

// Inject sends frames, exactly as given, through a socket from OpenQueue.
func Inject(t T, umem *xsk.UMEM, frames ...[]byte) {
	t.Helper()
	for _, data := range frames {
		f, ok := umem.Alloc()
		f.Len = uint32(len(data))
		if !ok || copy(umem.Bytes(f), data) != len(data) || !umem.Sockets[0].Send(f) {
			t.Fatalf("inject: the peer is not taking frames")
		}
		umem.Flush()
	}
}

// A Capture holds the frames that reach a port's kernel, or leave it.
type Capture struct {
	conn *packet.Conn
}

// Capture starts one.
func (p Port) Capture(t T) *Capture {
	t.Helper()
	c, link := new(Capture), p.Interface(t, p.Link)
	Check(t, p.Do(func() (err error) { c.conn, err = packet.Listen(link, packet.Raw, unix.ETH_P_ALL, nil); return err }))
	t.Cleanup(func() { _ = c.conn.Close() })
	return c
}

// Next returns the next frame that matches.
func (c *Capture) Next(t T, match func(frame []byte) bool) []byte {
	t.Helper()
	Check(t, c.conn.SetReadDeadline(time.Now().Add(Patience)))
	for frame := make([]byte, 1<<16); ; {
		n, _, err := c.conn.ReadFrom(frame)
		Check(t, err)
		if match(frame[:n]) {
			return frame[:n]
		}
	}
}
