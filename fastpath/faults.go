package fastpath

import (
	"fmt"
	"sync/atomic"
	"time"
)

const stallTimeout = 4 * heartbeat

// An inspector asks the kernel about the devices, so that Faults need not wait for it.
type inspector struct {
	faults atomic.Pointer[[]string]
}

func (i *inspector) inspect(devices []*device) {
	var faults []string
	for _, d := range devices {
		if queues, err := d.countQueues(); err != nil {
			faults = append(faults, fmt.Sprintf("%v; restart Weir once the interface is back", err))
		} else if queues > d.queues {
			faults = append(faults, fmt.Sprintf("%s: has %d queues, and only %d have a socket; restart Weir", d.name, queues, d.queues))
		}
	}
	i.faults.Store(&faults)
}

// Faults lists the reasons why some traffic would be lost. Nothing should be announced while there are any.
func (f *Forwarder) Faults() []string {
	var faults []string
	if found := f.inspector.faults.Load(); found != nil {
		faults = append(faults, *found...)
	}
	links, most := &f.publisher.current.Load().links, f.workers[0].umem.FrameLen()-frameOverhead
	for i, d := range f.devices {
		if links[i].mtu > most {
			faults = append(faults, fmt.Sprintf("%s: MTU %d is more than the %d that frames were sized for; lower it, or restart Weir", d.name, links[i].mtu, most))
		}
	}
	for id, w := range f.workers {
		if monotonic()-time.Duration(w.alive.Load()) > stallTimeout {
			faults = append(faults, fmt.Sprintf("worker %d has stalled; see what else runs on CPU %d", id, w.cpu))
		}
	}
	return faults
}
