package ethtool

import (
	"sync"
	"testing"
)

// deep calls f with so much of a new goroutine's stack in use that, for some depth, it must move during the call.
func deep(depth int, f func()) {
	if depth == 0 {
		f()
		return
	}
	deep(depth-1, f)
}

func TestAnAnswerArrivesWhereverTheStackMoves(t *testing.T) {
	var running sync.WaitGroup
	for depth := range 1000 {
		running.Go(func() {
			c, err := Open()
			if err != nil {
				t.Error(err)
				return
			}
			deep(depth, func() {
				if got, err := c.Feature("lo", "loopback"); err != nil || !got.Active || got.Available {
					t.Errorf("at depth %d: got %+v and %v", depth, got, err)
				}
			})
			_ = c.Close()
		})
		running.Wait()
	}
}
