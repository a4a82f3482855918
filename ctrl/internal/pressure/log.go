package pressure

import (
	"log/slog"
	"maps"
	"slices"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/fastpath"
)

// A Log says once when a VIP enters a condition, and once when it leaves. It is for one goroutine.
//
// It names at most maxNamed VIPs at a time for each condition, and speaks of all others together. Since the fast path
// keeps a condition for 10 s, that also bounds the rate of its lines.
type Log struct {
	log      *slog.Logger
	proxy    func(model.Key) model.SYNProxy
	episodes [len(conditions)]episode
}

// An episode holds the VIPs that are in one condition.
type episode struct {
	named  []model.Key
	others map[model.Key]bool
}

// NewLog takes a function that returns a VIP's synProxy.
func NewLog(log *slog.Logger, proxy func(model.Key) model.SYNProxy) *Log {
	return &Log{log: log, proxy: proxy}
}

// Update takes all VIPs that are under pressure now.
func (l *Log) Update(pressures []fastpath.Pressure) {
	for i := range conditions {
		c, e := &conditions[i], &l.episodes[i]
		current := c.vips(pressures)
		hadOthers := len(e.others) > 0
		l.noteEnds(c, e, current)
		l.noteBeginnings(c, e, current)

		switch hasOthers := len(e.others) > 0; {
		case hasOthers && !hadOthers:
			l.log.Warn("on more VIPs, "+c.began+"; see 'weir status'", "count", len(e.others), "reason", c.reason)
		case hadOthers && !hasOthers:
			l.log.Info("on the VIPs that were not named, "+c.ended, "reason", c.reason)
		}
	}
}

func (l *Log) noteEnds(c *condition, e *episode, current []model.Key) {
	hasEnded := func(key model.Key) bool {
		_, found := slices.BinarySearchFunc(current, key, model.Key.Compare)
		return !found
	}
	for _, key := range e.named {
		if hasEnded(key) {
			l.log.Info(l.ending(c, key), "vip", key.String(), "reason", c.reason)
		}
	}
	e.named = slices.DeleteFunc(e.named, hasEnded)
	maps.DeleteFunc(e.others, func(key model.Key, _ bool) bool { return hasEnded(key) })
}

func (l *Log) ending(c *condition, key model.Key) string {
	if c.reason == SYNFlood && l.proxy(key) == model.ProxyAlways { // the fast path no longer looks for a flood
		return "the SYN proxy stays on, since synProxy is now always"
	}
	return c.ended
}

func (l *Log) noteBeginnings(c *condition, e *episode, current []model.Key) {
	if e.others == nil {
		e.others = make(map[model.Key]bool)
	}
	for _, key := range current {
		switch {
		case e.others[key], slices.Contains(e.named, key):
		case len(e.named) < maxNamed:
			e.named = append(e.named, key)
			l.log.Warn(c.began+"; "+c.advice, "vip", key.String(), "reason", c.reason)
		default:
			e.others[key] = true
		}
	}
}
