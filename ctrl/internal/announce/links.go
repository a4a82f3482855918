package announce

import (
	"errors"
	"log/slog"
	"os"
	"strings"
	"sync"
)

// Links keeps an announcer on each of some interfaces, as those come and go. It is for one goroutine.
type Links struct {
	log     *slog.Logger
	open    map[int]*announcer
	closing sync.WaitGroup
}

// NewLinks returns Links with no interfaces.
func NewLinks(log *slog.Logger) *Links { return &Links{log: log, open: make(map[int]*announcer)} }

// Set replaces the interfaces, which are by ifindex, and their states. The next call tries again those
// that have failed.
func (l *Links) Set(states map[int]State) (err error) {
	for ifindex, a := range l.open {
		if _, stays := states[ifindex]; !stays {
			delete(l.open, ifindex)
			l.closing.Go(func() { _ = a.close() }) // the kernel takes its time, and nothing waits to be written
		}
	}
	for ifindex, state := range states {
		if l.open[ifindex] == nil {
			a, failure := openAnnouncer(ifindex, l.log)
			if failure != nil {
				err = errors.Join(err, failure)
				continue
			}
			l.open[ifindex] = a
		}
		l.open[ifindex].set(state)
	}
	return err
}

// Close stops answering on all of them.
func (l *Links) Close() {
	_ = l.Set(nil) // only opening can fail
	l.closing.Wait()
}

// ForwardsIPv6 reports whether an interface forwards IPv6, which is State.Router.
func ForwardsIPv6(name string) bool {
	text, _ := os.ReadFile("/proc/sys/net/ipv6/conf/" + name + "/forwarding") // without IPv6 there is no such file
	return strings.HasPrefix(string(text), "1")
}
