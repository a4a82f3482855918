package flowsync

import (
	"encoding/binary"
	"errors"
	"time"

	"github.com/weir-lb/weir/ctrl/model"
)

// A Notice is what an appliance tells its peers besides flows. They get it before any of those.
type Notice struct {
	Serving bool // it draws traffic, or would
	Drains  model.Drains
}

// SetNotice replaces this appliance's notice.
func (s *Syncer) SetNotice(n Notice) {
	s.mu.Lock()
	s.notice = n
	s.mu.Unlock()
	s.feed.post(n.frame())
}

// TakeDrains returns the peers' drain orders that have come since the last call.
func (s *Syncer) TakeDrains() model.Drains {
	s.mu.Lock()
	defer s.mu.Unlock()
	heard := s.heard
	s.heard = nil
	return heard
}

func (s *Syncer) noteNotice(p *peer, n Notice) {
	s.mu.Lock()
	defer s.mu.Unlock()
	p.notice = &n
	s.heard = s.heard.Merge(n.Drains)
	signal(s.changed)
}

// frame encodes n as a byte of flags, and for each drain a byte of flags, nanoseconds since 1970 (8) and the backend.
func (n Notice) frame() frame {
	f := append(newFrame(kindNotice, clock()), flag(n.Serving))
	for _, d := range n.Drains {
		f = append(f, flag(d.Drained))
		f = binary.BigEndian.AppendUint64(f, uint64(d.At.UnixNano()))
		f = f.addr(d.Backend)
	}
	return f.seal()
}

func readNotice(f frame) (Notice, error) {
	r := &reader{rest: f[headerLen:]}
	n := Notice{Serving: r.flag()}
	for len(r.rest) > 0 {
		d := model.Drain{Drained: r.flag()}
		d.At = time.Unix(0, int64(binary.BigEndian.Uint64(r.take(8))))
		d.Backend = r.addr()
		r.failed = r.failed || !d.Backend.IsValid()
		n.Drains = append(n.Drains, d)
	}
	if r.failed {
		return Notice{}, errors.New("it has sent a malformed notice")
	}
	n.Drains = n.Drains.Merge(nil)
	return n, nil
}

func flag(set bool) byte {
	if set {
		return 1
	}
	return 0
}

func (r *reader) flag() bool { return r.take(1)[0]&1 != 0 }
