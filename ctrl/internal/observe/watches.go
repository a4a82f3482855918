package observe

import (
	"iter"
	"maps"

	"github.com/weir-lb/weir/ctrl/internal/health"
	"github.com/weir-lb/weir/ctrl/internal/names"
	"github.com/weir-lb/weir/ctrl/internal/nexthop"
	"github.com/weir-lb/weir/ctrl/model"
)

// watches holds the latest value of each thing that some VIP depends on, and has it observed for just that long.
type watches[K comparable, V observed] struct {
	start func(K) // may be nil
	stop  func(K)
	byKey map[K]*watch[V]
}

type observed interface {
	health.Verdict | nexthop.Path | names.Answer
}

type watch[V observed] struct {
	value V
	// Nearly all have one user, and a map for each would be a quarter of a large cluster's memory.
	first     model.Key
	firstUses int
	others    map[model.Key]int
}

func newWatches[K comparable, V observed](start, stop func(K)) watches[K, V] {
	return watches[K, V]{start: start, stop: stop, byKey: make(map[K]*watch[V])}
}

// acquire adds one use of key. If that is the first, the value starts as initial, and acquire returns true.
func (w *watches[K, V]) acquire(key K, user model.Key, initial V) (started bool) {
	found := w.byKey[key]
	switch {
	case found == nil:
		w.byKey[key] = &watch[V]{value: initial, first: user, firstUses: 1}
		if w.start != nil {
			w.start(key)
		}
	case user == found.first:
		found.firstUses++
	case found.others == nil:
		found.others = map[model.Key]int{user: 1}
	default:
		found.others[user]++
	}
	return found == nil
}

func (w *watches[K, V]) release(key K, user model.Key) {
	found := w.byKey[key]
	switch {
	case user == found.first:
		found.firstUses--
	case found.others[user] > 1:
		found.others[user]--
	default:
		delete(found.others, user)
	}
	if found.firstUses == 0 && len(found.others) == 0 {
		delete(w.byKey, key)
		w.stop(key)
	}
}

// renewedAlone reports whether user has acquired key again, and nobody else has it.
func (w *watches[K, V]) renewedAlone(key K, user model.Key) bool {
	found := w.byKey[key]
	return found.first == user && found.firstUses > 1 && len(found.others) == 0
}

func (w *watches[K, V]) get(key K) (value V) {
	if found := w.byKey[key]; found != nil {
		value = found.value
	}
	return value
}

// set ignores a key that is not watched.
func (w *watches[K, V]) set(key K, value V) {
	if found := w.byKey[key]; found != nil {
		found.value = value
	}
}

// users yields those who depend on key.
func (w *watches[K, V]) users(key K) iter.Seq[model.Key] {
	return func(yield func(model.Key) bool) {
		found := w.byKey[key]
		if found == nil {
			return
		}
		if found.firstUses > 0 {
			if !yield(found.first) {
				return
			}
		}
		maps.Keys(found.others)(yield)
	}
}
