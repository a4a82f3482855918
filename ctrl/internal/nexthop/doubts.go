package nexthop

import (
	"net/netip"

	"go4.org/netipx"
)

// A lookup takes some ten microseconds, and a new backend should not wait for a hundred thousand of them.
const lookupsAtOnce = 200

// suspects collects the addresses whose paths events may have changed.
type suspects struct {
	all      bool
	prefixes netipx.IPSetBuilder
}

func (s *suspects) add(e event) {
	if s.all = s.all || !e.route.IsValid(); !s.all {
		s.prefixes.AddPrefix(e.route)
	}
}

// doubt queues the suspects, once what their events told of has been read.
func (w *Watcher) doubt() {
	w.queue(w.suspects)
	w.suspects = suspects{}
}

// queue has some addresses looked up again.
func (w *Watcher) queue(s suspects) {
	set, _ := s.prefixes.IPSet() // it was given only valid prefixes
	for addr, way := range w.ways {
		if !way.doubted && (s.all || set.Contains(addr)) {
			way.doubted, w.doubted = true, append(w.doubted, addr)
		}
	}
}

// review works off a part of that queue.
func (w *Watcher) review() {
	var turn []netip.Addr
	if turn, w.doubted = w.doubted, nil; len(turn) > lookupsAtOnce {
		turn, w.doubted = turn[:lookupsAtOnce], turn[lookupsAtOnce:]
	}
	for _, addr := range turn {
		if way := w.ways[addr]; way != nil && way.doubted {
			way.doubted = false
			w.resolve(addr)
		}
	}
}
