package packet

import "iter"

// A Segment is the header of a TCP segment, without its ports and options.
type Segment struct {
	Seq, Ack uint32
	Len      uint32 // of its data
	Window   uint16
	Flags    Flags
}

// Next returns the sequence number that would acknowledge all of s.
func (s Segment) Next() uint32 {
	next := s.Seq + s.Len
	if s.Flags&SYN != 0 {
		next++
	}
	if s.Flags&FIN != 0 {
		next++
	}
	return next
}

// tcpHeader includes the options. Like all in this file, it needs a TCP packet that is not a Later fragment.
func (p *Packet) tcpHeader() []byte {
	segment := p.Frame[p.l4:p.end]
	return segment[:segment[tcpOffset]>>4*4]
}

// Segment reads the TCP header.
func (p *Packet) Segment() Segment {
	h := p.tcpHeader()
	return Segment{
		Seq:    be.Uint32(h[tcpSeq:]),
		Ack:    be.Uint32(h[tcpAck:]),
		Len:    uint32(p.end-p.l4) - uint32(len(h)),
		Window: be.Uint16(h[tcpWindow:]),
		Flags:  p.Flags,
	}
}

// numbersOf returns the Numbers of a segment with so much data. It loads both at once.
func numbersOf(header *[tcpLen]byte, data int) uint64 {
	return be.Uint64(header[tcpSeq:]) + uint64(data)<<32
}

// The kinds of TCP option.
const (
	optionEnd           = 0
	optionBlank         = 1
	optionMSS           = 2
	optionScale         = 3
	optionSACKPermitted = 4
	optionSACK          = 5
)

// MaxScale is the largest window scale (RFC 7323, 2.3).
const MaxScale = 14

// Options are what one end announces in its SYN.
type Options struct {
	MSS    uint16
	Scale  uint8 // of its windows; zero unless it Scales
	Scales bool
	SACK   bool
}

// tcpOptions yields the kind and the value of each, up to the first that is malformed.
func tcpOptions(header []byte) iter.Seq2[uint8, []byte] {
	return func(yield func(uint8, []byte) bool) {
		rest := header[tcpLen:]
		for len(rest) >= 2 && rest[0] != optionEnd {
			if rest[0] == optionBlank {
				rest = rest[1:]
				continue
			}
			n := int(rest[1])
			if n < 2 || n > len(rest) || !yield(rest[0], rest[2:n]) {
				return
			}
			rest = rest[n:]
		}
	}
}

// Options reads those of a SYN. One without an MSS has the default (RFC 9293, 3.7.1).
func (p *Packet) Options() Options {
	o := Options{MSS: 536}
	if p.Tuple.IPv6() {
		o.MSS = 1220
	}
	for kind, value := range tcpOptions(p.tcpHeader()) {
		switch {
		case kind == optionMSS && len(value) == 2 && be.Uint16(value) != 0:
			o.MSS = be.Uint16(value)
		case kind == optionScale && len(value) == 1:
			o.Scale = min(value[0], MaxScale)
			o.Scales = true
		case kind == optionSACKPermitted:
			o.SACK = true
		}
	}
	return o
}

// SegmentOverhead is what the plain IP and TCP headers of t's family add to a segment's data.
func (t *Tuple) SegmentOverhead() int { return t.headerLen() + tcpLen }

// MakeSegment replaces p by a segment without data, with the tuple t. Only a SYN has the options.
// The MAC addresses stay, and the frame's capacity must have room.
func (p *Packet) MakeSegment(t *Tuple, s Segment, o Options) {
	var buffer [tcpLen + 12]byte
	h := buffer[:tcpLen]
	if s.Flags&SYN != 0 {
		h = append(h, optionMSS, 4, byte(o.MSS>>8), byte(o.MSS))
		if o.Scales {
			h = append(h, optionBlank, optionScale, 3, o.Scale)
		}
		if o.SACK {
			h = append(h, optionBlank, optionBlank, optionSACKPermitted, 2)
		}
	}
	le.PutUint32(h, uint32(t.Meta))
	be.PutUint32(h[tcpSeq:], s.Seq)
	be.PutUint32(h[tcpAck:], s.Ack)
	h[tcpOffset] = byte(len(h) / 4 << 4)
	h[tcpFlags] = byte(s.Flags)
	be.PutUint16(h[tcpWindow:], s.Window)

	p.Tuple = *t
	p.Flags = s.Flags
	p.setPayload(h)
	p.setChecksum()
}

// A Renumbering takes a segment from one connection's numbers to another's.
type Renumbering struct {
	Seq, Ack uint32 // are added
	Rescale  Rescale
}

// A Rescale takes windows from one scale to another. It is 16 more than the difference, and so never negative.
type Rescale uint8

// NewRescale is for windows that are sent with one scale, and read with another.
func NewRescale(sent, read uint8) Rescale { return Rescale(16 + sent - read) }

// Apply rounds down, so that it never promises room that the window's sender lacks.
func (r Rescale) Apply(window uint16) uint16 { return uint16(min(uint64(window)<<(r&31)>>16, 0xffff)) }

// Renumber changes the sequence number, the acknowledgement with its SACK blocks, and the window.
func (p *Packet) Renumber(r Renumbering) {
	h := p.tcpHeader()
	before := addBytes(0, h)
	addTo(h[tcpSeq:], r.Seq)
	if p.Flags&ACK != 0 {
		addTo(h[tcpAck:], r.Ack)
	}
	be.PutUint16(h[tcpWindow:], r.Rescale.Apply(be.Uint16(h[tcpWindow:])))
	for kind, edges := range tcpOptions(h) {
		for ; kind == optionSACK && len(edges) >= 4; edges = edges[4:] {
			addTo(edges, r.Ack)
		}
	}
	le.PutUint16(h[tcpChecksum:], adjust(le.Uint16(h[tcpChecksum:]), add(^before, addBytes(0, h))))
}

// RenumberQuote takes r back from the sequence number that an Error quotes, since the segment's
// sender believes the error only if it knows that number. TranslateError must follow.
func (p *Packet) RenumberQuote(q *Quote, r Renumbering) {
	quoted := p.Frame[q.l4:p.end]
	before := le.Uint32(quoted[tcpSeq:])
	addTo(quoted[tcpSeq:], -r.Seq)
	if len(quoted) >= tcpChecksum+2 {
		delta := uint64(^before) + uint64(le.Uint32(quoted[tcpSeq:]))
		le.PutUint16(quoted[tcpChecksum:], adjust(le.Uint16(quoted[tcpChecksum:]), delta))
	}
}

func addTo(number []byte, n uint32) { be.PutUint32(number, be.Uint32(number)+n) }
