package flow

import (
	"sync/atomic"
	"time"
)

// cookies is what the SYN proxy keeps in the header, so that handshakes outlast the process.
type cookies struct {
	key    [2]atomic.Uint64
	madeAt atomic.Uint64 // a Tick, and zero for never
}

func (c *cookies) load() [2]uint64 { return [2]uint64{c.key[0].Load(), c.key[1].Load()} }

// CookieKey returns the secret of SYN cookies. A new table has a random one.
func (t *Table) CookieKey() [2]uint64 { return t.header.cookies.load() }

// SetCookieKey replaces it.
func (t *Table) SetCookieKey(key [2]uint64) {
	for i, word := range key {
		t.header.cookies.key[i].Store(word)
	}
}

// NoteCookie records, to within a second, that a cookie has been made.
func (t *Table) NoteCookie(now Tick) {
	if !t.MadeCookie(now, 0) {
		t.header.cookies.madeAt.Store(1<<32 | uint64(now))
	}
}

// MadeCookie reports whether a cookie has been made within some time, and up to a second more.
func (t *Table) MadeCookie(now Tick, within time.Duration) bool {
	madeAt := t.header.cookies.madeAt.Load()
	return madeAt != 0 && now.Sub(Tick(madeAt)).Abs() <= within+time.Second
}
