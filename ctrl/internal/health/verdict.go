package health

import (
	"errors"
	"syscall"

	"github.com/weir-lb/weir/ctrl/model"
)

// A Verdict is what a Probe's results add up to. The zero Verdict means that there are none yet.
type Verdict struct {
	Known   bool
	Healthy bool
	Reason  string // the latest failure, while not Healthy
	Refused bool   // that failure was a closed port, so the backend's machine was reached
}

// A tally turns results into a Verdict. The first result decides alone; after
// that it takes a threshold's worth in a row.
type tally struct {
	Verdict
	against int
}

func (t *tally) add(failure error, timing model.Timing) {
	passed, threshold := failure == nil, timing.FailThreshold
	if passed {
		threshold = timing.SuccessThreshold
	}
	if t.against++; !t.Known || passed == t.Healthy || t.against >= threshold {
		*t = tally{Verdict: Verdict{Known: true, Healthy: passed}}
		if !passed {
			t.Reason, t.Refused = failure.Error(), errors.Is(failure, syscall.ECONNREFUSED)
		}
	}
}
