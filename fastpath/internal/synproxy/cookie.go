// Package synproxy makes and checks SYN cookies, and judges when a service needs them.
// It holds no connection, and changes no packet.
//
// A cookie that one appliance makes may come back to another, or to the next release. So all in this
// file is part of the protocol between appliances, and a golden test pins it.
package synproxy

import (
	"encoding/binary"
	"time"

	"github.com/dchest/siphash"

	"github.com/weir-lb/weir/fastpath/internal/packet"
)

// Scale is the window scale that clients are promised, before that of their backend is known.
// It allows windows of 32 MiB, in steps of 512 bytes.
const Scale = 9

// A client's MSS is rounded down to one of these. They are those of the usual links and tunnels, in both families.
// Each further one would make a cookie easier to guess.
var segmentSizes = [...]uint16{
	48, 216, 536, 960, 1000, 1200, 1220, 1240, 1260, 1300, 1340, 1360, 1380, 1400, 1410, 1420, 1440, 1452, 1460,
	8890, 8940, 8960,
}

// A Code is a client's options, in ten bits: the number of its MSS, its scale (4) and whether it has SACK (1).
type Code uint16

const (
	codes   = uint32(len(segmentSizes)) << 5
	noScale = packet.MaxScale + 1
)

// Encode rounds the MSS down.
func Encode(o packet.Options) Code {
	size := len(segmentSizes) - 1 // from the top, where most are
	for size > 0 && segmentSizes[size] > o.MSS {
		size--
	}
	scale := o.Scale
	if !o.Scales {
		scale = noScale
	}
	code := Code(size)<<5 | Code(scale)<<1
	if o.SACK {
		code |= 1
	}
	return code
}

// Options undoes Encode.
func (c Code) Options() packet.Options {
	o := packet.Options{MSS: segmentSizes[min(int(c>>5), len(segmentSizes)-1)], SACK: c&1 != 0}
	if scale := uint8(c >> 1 & 0xf); scale != noScale {
		o.Scale = scale
		o.Scales = true
	}
	return o
}

// A Key is the secret with which cookies are made.
type Key [2]uint64

const (
	epochShift = 36 // an epoch has about 69 s
	// A cookie is good from just before its epoch, for a peer whose clock is behind, until a while after it.
	clockSkew   = 8 * time.Second
	minLifetime = 24 * time.Second

	// MaxLifetime is the longest time for which a cookie is good.
	MaxLifetime = 1<<epochShift + minLifetime
)

// Codes are multiplied by spread, so that no number near a cookie is one too. Otherwise a later
// segment, which acknowledges some data, would pass for the end of a handshake.
const (
	spread   = 0x9e3779b1
	unspread = 0x0e8b2f51 // its inverse
)

// A SYN is what a cookie vouches for, besides the tuple and the Code.
type SYN struct {
	ISN     uint32
	HasData bool // as with Fast Open. The cookie does not acknowledge that, so the client sends it again.
}

// Cookie returns the sequence number with which to answer a SYN. The time counts from 1970.
func (k Key) Cookie(t *packet.Tuple, syn SYN, c Code, now time.Duration) uint32 {
	return k.mac(t, syn, now) + uint32(c)*spread
}

// Redeem reports whether a segment returns a good cookie, and which SYN that has answered.
//
// Until its window opens, a client sends no new data but a probe's one byte. More would show that the
// window has been opened elsewhere, and then a backend may have had that data already.
func (k Key) Redeem(t *packet.Tuple, s packet.Segment, now time.Duration) (SYN, Code, bool) {
	candidates := [...]struct {
		SYN
		possible bool
	}{
		{SYN{ISN: s.Seq - 1}, s.Len <= 1},
		{SYN{ISN: s.Seq}, s.Next() == s.Seq}, // the first ACK was lost, and this is a probe of the window
		{SYN{ISN: s.Seq - 1, HasData: true}, true},
	}
	for _, c := range candidates {
		if !c.possible {
			continue
		}
		if code, good := k.check(t, c.SYN, s.Ack-1, now); good {
			return c.SYN, code, true
		}
	}
	return SYN{}, 0, false
}

func (k Key) check(t *packet.Tuple, syn SYN, cookie uint32, now time.Duration) (Code, bool) {
	earliest, latest := now-minLifetime, now+clockSkew
	code := (cookie - k.mac(t, syn, earliest)) * unspread
	if code >= codes && latest>>epochShift != earliest>>epochShift {
		code = (cookie - k.mac(t, syn, latest)) * unspread
	}
	return Code(code), code < codes
}

// mac has a key of its own for each epoch and for SYNs with data, which keeps an IPv4 message to two words.
func (k Key) mac(t *packet.Tuple, syn SYN, now time.Duration) uint32 {
	if syn.HasData {
		k[0] = ^k[0]
	}
	le := binary.LittleEndian
	var message [40]byte
	le.PutUint64(message[:], t.Meta<<32|uint64(syn.ISN))
	le.PutUint64(message[8:], t.Addrs[0])
	length := 16
	if t.IPv6() {
		le.PutUint64(message[16:], t.Addrs[1])
		le.PutUint64(message[24:], t.Addrs[2])
		le.PutUint64(message[32:], t.Addrs[3])
		length = len(message)
	}
	return uint32(siphash.Hash(k[0], k[1]+uint64(now>>epochShift), message[:length]))
}
