package lab

import "github.com/mdlayher/packet"

// Transmit sends frames, exactly as given, out of a port. Unlike Inject, it works on any device, and takes no queue.
func (p Port) Transmit(t T, frames ...[]byte) {
	t.Helper()
	link := p.Interface(t, p.Link)
	var conn *packet.Conn
	Check(t, p.Do(func() (err error) {
		conn, err = packet.Listen(link, packet.Raw, 0, nil)
		return err
	}))
	defer func() { _ = conn.Close() }()
	for _, frame := range frames {
		_, err := conn.WriteTo(frame, &packet.Addr{HardwareAddr: frame[:6]})
		Check(t, err)
	}
}
