package flowsync

import (
	"context"
	"errors"
	"iter"
	"sync"
	"time"

	"github.com/weir-lb/weir/fastpath"
)

const (
	// A flow that is established less than this before a crash is lost with it.
	collectInterval = 10 * time.Millisecond
	markInterval    = 100 * time.Millisecond
	// A subscriber that is so many frames behind is dropped, and starts over with a copy.
	backlog = 1024

	// Packets still arrive for a moment after a group has moved.
	handoverTime     = 300 * time.Millisecond
	handoverInterval = 50 * time.Millisecond
	maxHandshakes    = 1 << 14 // more would be a flood
)

var errSlow = errors.New("it does not keep up")

// subscribers has the queue of each, and the function that drops it.
type subscribers map[chan frame]context.CancelCauseFunc

// A feed collects the table's changes while anybody subscribes to them.
type feed struct {
	table Table
	wake  chan struct{}

	mu          sync.Mutex
	subscribers subscribers
	handover    time.Time
	notice      frame
}

func (f *feed) subscribe(drop context.CancelCauseFunc) chan frame {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.subscribers) == 0 {
		f.table.Watch(true)
		signal(f.wake)
	}
	queue := make(chan frame, backlog)
	if f.notice != nil {
		queue <- f.notice
	}
	f.subscribers[queue] = drop
	return queue
}

func (f *feed) unsubscribe(queue chan frame) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.subscribers, queue)
	if len(f.subscribers) == 0 {
		f.table.Watch(false)
	}
}

func (f *feed) publish(next frame) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for queue, drop := range f.subscribers {
		select {
		case queue <- next:
		default:
			drop(errSlow)
		}
	}
}

// post publishes a notice, and keeps it for those who subscribe later.
func (f *feed) post(notice frame) {
	f.mu.Lock()
	f.notice = notice
	f.mu.Unlock()
	f.publish(notice)
}

func (f *feed) publishFlows(flows iter.Seq[fastpath.Flow]) {
	for next := range flowFrames(flows) {
		f.publish(next)
	}
}

func (f *feed) state() (subscribers, queued int, handingOver bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for queue := range f.subscribers {
		queued += len(queue)
	}
	return len(f.subscribers), queued, time.Since(f.handover) < handoverTime
}

func (f *feed) run(ctx context.Context) {
	var marked, handedOver time.Duration
	for {
		subscribers, _, handingOver := f.state()
		var collect <-chan time.Time
		if subscribers > 0 {
			collect = time.After(collectInterval)
		}
		select {
		case <-ctx.Done():
			return
		case <-f.wake:
		case <-collect:
		}

		now := clock()
		f.publishFlows(f.table.Changes())
		if now-marked >= markInterval {
			f.publish(newFrame(kindMark, now))
			marked = now
		}
		if handingOver && now-handedOver >= handoverInterval {
			f.publishFlows(first(maxHandshakes, f.table.Handshakes()))
			handedOver = clock()
		}
	}
}

func first(n int, flows iter.Seq[fastpath.Flow]) iter.Seq[fastpath.Flow] {
	return func(yield func(fastpath.Flow) bool) {
		for f := range flows {
			n--
			if n < 0 || !yield(f) {
				return
			}
		}
	}
}

// drain gives the last changes a moment to go out.
func (f *feed) drain() {
	for range 20 {
		subscribers, _, _ := f.state()
		if subscribers == 0 {
			return
		}
		time.Sleep(2 * collectInterval)
		if _, queued, _ := f.state(); queued == 0 {
			return
		}
	}
}
