package daemon

import (
	"net"
	"net/http"
	"slices"
	"sync"
)

const maxVisitors = 256

// visitors closes a server's oldest connection to make room for a new one. So idle ones
// neither use up the descriptors that probes need, nor keep a health check waiting.
type visitors struct {
	mu    sync.Mutex
	conns []net.Conn
}

func (v *visitors) note(conn net.Conn, state http.ConnState) {
	v.mu.Lock()
	defer v.mu.Unlock()
	switch state {
	case http.StateNew:
		if v.conns = append(v.conns, conn); len(v.conns) > maxVisitors {
			go v.conns[0].Close() // which under TLS may block
			v.conns = v.conns[1:]
		}
	case http.StateClosed:
		v.conns = slices.DeleteFunc(v.conns, func(other net.Conn) bool { return other == conn })
	default:
	}
}
