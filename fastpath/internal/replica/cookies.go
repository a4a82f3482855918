package replica

import "encoding/binary"

// SetCookieKey gives the SYN proxy the secret that its peers have, so that a handshake may end on any of them.
func (r *Replica) SetCookieKey(key [16]byte) {
	r.flows.SetCookieKey([2]uint64{binary.BigEndian.Uint64(key[:]), binary.BigEndian.Uint64(key[8:])})
}
