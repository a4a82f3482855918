package vrrp

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"
)

const (
	protocol    = 112
	linkHops    = 255 // a packet that still has this TTL comes from the link itself
	headerLen   = 8
	checksumAt  = 6
	typeAdvert  = 1
	centisecond = 10 * time.Millisecond
)

// An advert is the one packet of version 2 (RFC 2338) or 3 (RFC 9568).
type advert struct {
	version      int
	id, priority uint8
	interval     time.Duration
	addrs        []netip.Addr

	// Only in version 2.
	authType uint8
	password [8]byte
	// Only in version 3 over IPv4. RFC 9568 has it so; keepalived and FRR add a pseudo-header, as RFC
	// 5798 seemed to ask.
	plainChecksum bool
}

// An ipHeader has the fields of the IP header that VRRP depends on.
type ipHeader struct {
	from, to netip.Addr
	hops     int
}

// marshal leaves the checksum of IPv6 to the kernel.
func (a *advert) marshal(h ipHeader) []byte {
	b := []byte{
		byte(a.version<<4 | typeAdvert), a.id, a.priority, byte(len(a.addrs)),
		a.authType, byte(a.interval / time.Second), 0, 0,
	}
	for _, addr := range a.addrs {
		b = append(b, addr.AsSlice()...)
	}
	if a.version == 2 {
		b = append(b, a.password[:]...)
	} else {
		binary.BigEndian.PutUint16(b[4:], uint16(a.interval/centisecond))
	}
	if h.from.Is4() {
		binary.BigEndian.PutUint16(b[checksumAt:], checksum(b, h, a.version == 3 && !a.plainChecksum))
	}
	return b
}

// parse fills in the id even if it fails, unless the packet has none.
func parse(b []byte, h ipHeader) (a advert, err error) {
	if len(b) < headerLen || b[0]&0xf != typeAdvert {
		return a, errors.New("is no advert")
	}
	a.version = int(b[0] >> 4)
	a.id = b[1]
	a.priority = b[2]
	count := int(b[3])
	size := h.from.BitLen() / 8
	end := headerLen + count*size
	switch {
	case h.hops != linkHops:
		return a, fmt.Errorf("has a TTL of %d and not %d, so it may not be from this link", h.hops, linkHops)
	case a.version == 2 && len(b) >= end+len(a.password):
		a.authType = b[4]
		a.interval = time.Duration(b[5]) * time.Second
		a.password = [8]byte(b[end:])
	case a.version == 3 && len(b) >= end:
		a.interval = time.Duration(binary.BigEndian.Uint16(b[4:])&0xfff) * centisecond
	}
	if a.interval == 0 || count == 0 {
		return a, errors.New("is malformed")
	}
	if h.from.Is4() && (a.version == 2 || checksum(b, h, true) != 0) {
		a.plainChecksum = a.version == 3
		if checksum(b, h, false) != 0 {
			return a, errors.New("has a wrong checksum")
		}
	}
	for field := range slices.Chunk(b[headerLen:end], size) {
		addr, _ := netip.AddrFromSlice(field)
		a.addrs = append(a.addrs, addr)
	}
	return a, nil
}

func checksum(b []byte, h ipHeader, pseudoHeader bool) uint16 {
	var sum uint32
	if pseudoHeader {
		sum = protocol + uint32(len(b))
		b = slices.Concat(h.from.AsSlice(), h.to.AsSlice(), b)
	}
	for i, octet := range b {
		if i%2 == 0 {
			sum += uint32(octet) << 8
		} else {
			sum += uint32(octet)
		}
	}
	sum = sum>>16 + sum&0xffff
	return ^uint16(sum>>16 + sum)
}
