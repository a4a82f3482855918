package lab

import (
	"time"

	"github.com/mdlayher/packet"
	"golang.org/x/sys/unix"
)

// A Capture holds the frames that reach a port's kernel, or leave it.
type Capture struct {
	conn *packet.Conn
}

// Capture starts capturing on p.
func (p Port) Capture(t T) *Capture {
	t.Helper()
	link := p.Interface(t, p.Link)
	conn := Inside(t, p.Host, func() (*packet.Conn, error) {
		return packet.Listen(link, packet.Raw, unix.ETH_P_ALL, nil)
	})
	t.Cleanup(func() { _ = conn.Close() })
	return &Capture{conn}
}

// Next returns the next frame that matches.
func (c *Capture) Next(t T, match func(frame []byte) bool) []byte {
	t.Helper()
	Check(t, c.conn.SetReadDeadline(time.Now().Add(Patience)))
	frame := make([]byte, 1<<16)
	for {
		n, _, err := c.conn.ReadFrom(frame)
		Check(t, err)
		if match(frame[:n]) {
			return frame[:n]
		}
	}
}
