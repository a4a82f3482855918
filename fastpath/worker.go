package fastpath

import (
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weir-lb/weir/fastpath/xsk"
)

const (
	// An idle worker wakes this often, to show that it is alive.
	heartbeat = 500 * time.Millisecond
	// A busy-polling worker spins for this long after its last packet, and then sleeps like any other.
	busyWindow = 20 * time.Millisecond
)

// A worker runs batches to completion on one CPU. Frames never leave its UMEM,
// so it has at least one queue on every interface.
type worker struct {
	cpu    int
	umem   *xsk.UMEM
	queues []queue
	out    [MaxInterfaces]*xsk.Socket // by link
	engine *engine
	frames [batchSize]xsk.Frame
	spin   time.Duration

	stop  atomic.Bool
	alive atomic.Int64 // when it last showed so
}

type queue struct {
	link, id int
	socket   *xsk.Socket
}

// openWorker binds the id-th of every so many queues on each device.
func openWorker(id, workers, cpu int, devices []*device, config xsk.Config) (*worker, error) {
	w := &worker{cpu: cpu}
	if config.BusyPoll {
		w.spin = busyWindow
	}
	var bind []xsk.Queue
	total := 0
	for link, d := range devices {
		for n := id; n < d.queues; n += workers {
			w.queues = append(w.queues, queue{link: link, id: n})
			bind = append(bind, xsk.Queue{Ifindex: d.ifindex, ID: n})
		}
		total += d.queues
	}

	var err error
	if w.umem, err = xsk.Open(bind, config); errors.Is(err, xsk.ErrLockedMemory) {
		var limit unix.Rlimit
		_ = unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit) // fails only for a limit that does not exist
		return nil, fmt.Errorf("packet buffers need %d MiB of locked memory, and the limit is %d MiB; raise it (ulimit -l, or LimitMEMLOCK= in systemd) or grant CAP_IPC_LOCK",
			config.MemorySize(total)>>20, limit.Cur>>20)
	} else if err != nil {
		return nil, err
	}
	for i := range w.queues {
		q := &w.queues[i]
		q.socket = w.umem.Sockets[i]
		if w.out[q.link] == nil {
			w.out[q.link] = q.socket
		}
		if err := devices[q.link].steering.SetSocket(q.id, q.socket.FD()); err != nil {
			return nil, errors.Join(err, w.umem.Close())
		}
	}
	return w, nil
}

// pin gives the calling goroutine a thread of its own on w's CPU. The thread ends with the goroutine.
func (w *worker) pin() error {
	runtime.LockOSThread()
	var set unix.CPUSet
	set.Set(w.cpu)
	if err := unix.SchedSetaffinity(0, &set); err != nil {
		return fmt.Errorf("pin a worker to CPU %d: %w; it is offline, or outside this process's cpuset", w.cpu, err)
	}
	return nil
}

func (w *worker) run() error {
	var lastPacket time.Duration
	for !w.stop.Load() {
		now := monotonic() // a real call, which also lets the collector stop this loop
		if now-time.Duration(w.alive.Load()) > heartbeat/2 {
			w.alive.Store(int64(now))
		}

		received := 0
		for _, q := range w.queues {
			received += w.serve(q, now)
		}
		w.umem.Flush()

		if received > 0 {
			lastPacket = now
		} else if now-lastPacket >= w.spin {
			if err := w.umem.Wait(heartbeat); err != nil {
				return err
			}
		}
	}
	return nil
}

// serve takes one batch from q, and queues each frame for sending or frees it.
func (w *worker) serve(q queue, now time.Duration) int {
	frames := w.frames[:q.socket.Receive(w.frames[:])]
	if len(frames) == 0 {
		return 0
	}
	e := w.engine
	for i, f := range frames {
		e.jobs[i].Frame = w.umem.Bytes(f)
	}
	e.process(len(frames), q.link, now)

	for i, f := range frames {
		j := &e.jobs[i]
		f.Len = uint32(len(j.Frame))
		switch {
		case j.out == 0:
			w.umem.Free(f)
		case w.out[j.out.Link()].Send(f):
			e.count.sent++
		default:
			e.drop(dropTxFull)
			w.umem.Free(f)
		}
	}
	e.count.received += counter(len(frames))
	e.count.batches++
	return len(frames)
}
