package synproxy

import (
	"sync/atomic"
	"time"
)

// A Detector tells when one service's half-open connections pile up. Any goroutine may use it.
//
// It counts the handshakes that have begun and not ended, those that were answered with a cookie included,
// and forgets an eighth of them each second. So it sees the end of a flood although that takes no slots.
type Detector struct {
	pile      atomic.Int64
	completed atomic.Int64 // since agedAt
	allowance atomic.Int64 // those of the second before: a busy service has that many under way
	agedAt    atomic.Int64
	until     atomic.Int64
}

// A flood is over once the pile has been low for so long.
const calmTime = 10 * time.Second

// Begin counts a SYN, and reports whether there is a flood. Threshold is how high the pile may grow.
func (d *Detector) Begin(now time.Duration, threshold int) (flooded bool) {
	if last := time.Duration(d.agedAt.Load()); now-last >= time.Second {
		d.age(last, now)
	}
	limit := int64(threshold) + d.allowance.Load()
	pile := d.pile.Load()
	if pile < 2*limit { // so that a flood's end is soon noticed, and the workers only read during one
		d.pile.Add(1)
	}
	if pile < limit {
		return d.Flooded(now)
	}
	if until := now + calmTime; until-time.Duration(d.until.Load()) > time.Second/4 {
		d.until.Store(int64(until))
	}
	return true
}

// Complete counts a handshake that has ended well.
func (d *Detector) Complete() {
	d.completed.Add(1)
	d.Withdraw()
}

// Withdraw takes back a handshake that has been refused, and so is not half open.
func (d *Detector) Withdraw() {
	if d.pile.Load() > 0 {
		d.pile.Add(-1)
	}
}

// Flooded counts nothing.
func (d *Detector) Flooded(now time.Duration) bool { return now < time.Duration(d.until.Load()) }

func (d *Detector) age(last, now time.Duration) {
	if first := d.agedAt.CompareAndSwap(int64(last), int64(now)); !first {
		return
	}
	seconds := (now - last) / time.Second
	d.allowance.Store(d.completed.Swap(0) / int64(seconds))
	pile := d.pile.Load()
	left := pile
	for ; seconds > 0 && left > 0; seconds-- {
		left = left * 7 / 8
	}
	d.pile.Add(left - pile)
}
