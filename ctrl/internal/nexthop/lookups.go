package nexthop

import (
	"go4.org/netipx"
)

// A lookup takes some ten microseconds, and a new backend should not wait for a hundred thousand of them.
const lookupsAtOnce = 200

// A staleSet collects the destinations whose paths may have changed.
type staleSet struct {
	all      bool
	prefixes netipx.IPSetBuilder
}

func (s *staleSet) add(e event) {
	if !e.route.IsValid() {
		s.all = true
	}
	if !s.all {
		s.prefixes.AddPrefix(e.route)
	}
}

// queueStale queues the stale destinations. It must follow a reading of what their events told of.
func (w *Watcher) queueStale() {
	w.queue(w.stale)
	w.stale = staleSet{}
}

// queue has some destinations looked up again.
func (w *Watcher) queue(s staleSet) {
	set, _ := s.prefixes.IPSet() // it was given only valid prefixes
	for addr, dest := range w.dests {
		if !dest.queued && (s.all || set.Contains(addr)) {
			dest.queued = true
			w.lookups = append(w.lookups, addr)
		}
	}
}

// lookUpSome looks up the first destinations of the queue.
func (w *Watcher) lookUpSome() {
	n := min(len(w.lookups), lookupsAtOnce)
	batch := w.lookups[:n]
	w.lookups = w.lookups[n:]
	for _, addr := range batch {
		if dest := w.dests[addr]; dest != nil && dest.queued {
			dest.queued = false
			w.resolve(addr)
		}
	}
}
