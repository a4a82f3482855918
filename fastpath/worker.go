package fastpath

import (
	"fmt"
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weir-lb/weir/fastpath/internal/flow"
	"github.com/weir-lb/weir/fastpath/internal/packet"
	"github.com/weir-lb/weir/fastpath/xsk"
)

const (
	// An idle worker wakes this often, to show that it is alive.
	heartbeat = 500 * time.Millisecond
	// A busy-polling worker spins for this long after its last packet, and then sleeps like any other.
	busyWindow = 20 * time.Millisecond
	// Under load, so many batches of one queue share a system call.
	batchesPerFlush = 4
	framesPerFlush  = batchesPerFlush * batchSize
)

// A worker runs batches to completion on one CPU. Frames never leave its UMEMs,
// so it has at least one queue on every port.
type worker struct {
	cpu        int
	assignment *assignment
	umem       *xsk.UMEM     // of the group that is being served
	out        []*xsk.Socket // likewise
	poller     *xsk.Poller
	engine     *engine
	courier    *courier
	capture    *atomic.Pointer[Capture]
	tap        tap
	frames     [batchSize]xsk.Frame
	homes      [batchSize]xsk.Frame // of the jobs; zero for one that lies in the engine's scratch
	spin       time.Duration

	next   atomic.Pointer[assignment]
	stop   atomic.Bool
	alive  atomic.Int64 // when it last showed so
	exited chan struct{}
}

// newWorker returns one without sockets.
func newWorker(cpu int, e *engine, busyPoll bool) (*worker, error) {
	poller, err := xsk.NewPoller()
	if err != nil {
		return nil, err
	}
	w := &worker{cpu: cpu, engine: e, poller: poller, assignment: new(assignment), exited: make(chan struct{})}
	w.next.Store(w.assignment)
	w.alive.Store(int64(monotonic()))
	if busyPoll {
		w.spin = busyWindow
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

		if next := w.next.Load(); next != w.assignment {
			w.takeUp(next)
		}

		if w.round(now) > 0 {
			lastPacket = now
		} else if now-lastPacket >= w.spin {
			if err := w.poller.Wait(heartbeat); err != nil {
				return err
			}
		}
	}
	return nil
}

// round serves every queue, and returns how many frames it received.
func (w *worker) round(now time.Duration) (received int) {
	unflushed := 0
	for g := range w.assignment.groups {
		group := &w.assignment.groups[g]
		w.umem, w.out = group.umem, group.out
		for _, q := range group.queues {
			for i, n := 0, batchSize; i < batchesPerFlush && n == batchSize; i++ {
				if unflushed+batchSize > framesPerFlush {
					w.flush()
					unflushed = 0
				}
				n = w.serve(q, now)
				received += n
				unflushed += n
			}
		}
	}
	w.flush()
	return received
}

func (w *worker) flush() {
	for g := range w.assignment.groups {
		w.assignment.groups[g].umem.Flush()
	}
	for _, s := range w.assignment.credited {
		s.renewCredit()
	}
}

// serve takes one batch from q, and queues each frame for sending or frees it.
func (w *worker) serve(q queue, now time.Duration) int {
	frames := w.frames[:q.socket.Receive(w.frames[:])]
	if len(frames) == 0 {
		return 0
	}
	e, wiring := w.engine, w.assignment.wiring
	port := &wiring.ports[q.port]
	if c := w.capture.Load(); c != nil {
		w.serveTapped(c, frames, port, wiring, now)
	} else {
		n := w.load(frames, port)
		e.process(n, port.unfinished, now)
		w.finish(n, wiring, now)
	}
	e.count.batches++
	return len(frames)
}

// finish sends n jobs, and then the fragments that waited for them.
func (w *worker) finish(n int, wiring *wiring, now time.Duration) {
	e := w.engine
	w.send(n, wiring)
	for n := e.recall(); n > 0; n = e.recall() {
		clear(w.homes[:n])
		e.process(n, false, now)
		w.send(n, wiring)
	}
}

// load makes jobs of frames, and returns how many.
func (w *worker) load(frames []xsk.Frame, port *port) (n int) {
	e := w.engine
	for len(frames) > 0 {
		j, f := &e.jobs[n], frames[0]
		if f.More() {
			j.Buffer, f = e.scratch[n][:], xsk.Frame{}
			j.Frame, frames = w.join(j.Buffer[packet.Headroom:], frames)
		} else {
			j.Buffer, j.Frame, frames = w.umem.Chunk(f), w.umem.Bytes(f), frames[1:]
		}
		if e.count.received++; port.arrive(j) {
			w.homes[n] = f
			n++
		} else {
			e.drop(dropOtherHost)
			w.free(f)
		}
	}
	return n
}

// join copies one chain into buffer, so that the engine sees plain bytes, and frees it.
func (w *worker) join(buffer []byte, frames []xsk.Frame) (whole []byte, rest []xsk.Frame) {
	n := 0
	for more := true; more; frames = frames[1:] {
		n, more = n+copy(buffer[n:], w.umem.Bytes(frames[0])), frames[0].More()
		w.umem.Free(frames[0])
	}
	return buffer[:n], frames
}

func (w *worker) send(n int, wiring *wiring) {
	e := w.engine
	for i := range n {
		j, home := &e.jobs[i], w.homes[i]
		switch {
		case j.out == 0:
		case j.mtu != 0:
			e.divide(j, func(piece *job) { w.sendOne(piece, xsk.Frame{}, wiring) })
		case w.sendOne(j, home, wiring):
			continue
		}
		w.free(home)
	}
}

// sendOne reports whether the packet's home is on its way too. If not, that is still the caller's.
func (w *worker) sendOne(j *job, home xsk.Frame, wiring *wiring) bool {
	e := w.engine
	if j.out.Kind() == flow.ToKernel {
		w.entrust(j, wiring)
		return false
	}
	port, ok := wiring.depart(j)
	if !ok {
		e.drop(dropNoNextHop)
		return false
	}
	out := w.out[port]
	inPlace := home.Len != 0 && out.UMEM() == w.umem
	var sent bool
	if inPlace {
		sent = out.Send(w.umem.Reframe(home, j.Frame))
	} else {
		sent = out.SendCopy(j.Frame)
	}
	if !sent {
		e.drop(dropTxFull)
		return false
	}
	e.count.sent++
	if w.tap.capture != nil {
		w.tap.sent(&wiring.ports[port], j.Frame)
	}
	return inPlace
}

func (w *worker) entrust(j *job, wiring *wiring) {
	e := w.engine
	if !w.courier.take(j.Flow.Other.Src(), j.Frame[:packet.EthernetLen+j.Len()], e.now) {
		e.drop(dropNoNextHop)
		return
	}
	if e.count.sent++; w.tap.capture != nil {
		if port, ok := wiring.depart(j); ok {
			w.tap.sent(&wiring.ports[port], j.Frame)
		}
	}
}

func (w *worker) free(home xsk.Frame) {
	if home.Len != 0 {
		w.umem.Free(home)
	}
}
