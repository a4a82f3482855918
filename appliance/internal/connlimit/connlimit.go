// Package connlimit bounds the connections of an HTTP server. It does not know what the server serves.
package connlimit

import (
	"net"
	"net/http"
	"slices"
	"sync"
)

// A Limiter closes a server's oldest connection to make room for a new one. So idle connections neither use up the
// descriptors that health checks need, nor keep a request for /readyz waiting.
type Limiter struct {
	Max int

	mu    sync.Mutex
	conns []net.Conn // the oldest first
}

// ConnState is for the server's field of that name.
func (l *Limiter) ConnState(conn net.Conn, state http.ConnState) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch state {
	case http.StateNew:
		l.conns = append(l.conns, conn)
		if len(l.conns) > l.Max {
			go l.conns[0].Close() // closing a TLS connection may block
			l.conns = l.conns[1:]
		}
	case http.StateClosed:
		l.conns = slices.DeleteFunc(l.conns, func(other net.Conn) bool { return other == conn })
	default:
	}
}
