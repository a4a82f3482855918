package worker

import (
	"github.com/weir-lb/weir/fastpath/internal/counters"
	"github.com/weir-lb/weir/fastpath/internal/datapath/netdev"
	"github.com/weir-lb/weir/fastpath/internal/engine"
	"github.com/weir-lb/weir/fastpath/internal/packet"
	"github.com/weir-lb/weir/fastpath/xsk"
)

// load makes jobs of the frames from a port, and returns how many.
func (w *Worker) load(frames []xsk.Frame, port *netdev.Port) (n int) {
	e, umem := w.engine, w.group.umem
	for len(frames) > 0 {
		j := &e.Jobs[n]
		var frame xsk.Frame
		if frames[0].More() {
			j.Buffer = e.Scratch(n)
			j.Frame, frames = join(umem, j.Buffer[packet.Headroom:], frames)
		} else {
			frame = frames[0]
			frames = frames[1:]
			j.Buffer = umem.Chunk(frame)
			j.Frame = umem.Bytes(frame)
		}
		e.Count.Received++

		if !Arrive(j, port) {
			e.Drop(counters.DropOtherHost)
			w.free(frame)
			continue
		}
		w.jobFrames[n] = frame
		n++
	}
	return n
}

// join copies the first chain of frames into buffer, so that the engine sees plain bytes, and frees them.
func join(umem *xsk.UMEM, buffer []byte, frames []xsk.Frame) (whole []byte, rest []xsk.Frame) {
	length := 0
	parts := chainLen(frames)
	for _, f := range frames[:parts] {
		length += copy(buffer[length:], umem.Bytes(f))
		umem.Free(f)
	}
	return buffer[:length], frames[parts:]
}

// chainLen counts the frames of the first packet.
func chainLen(frames []xsk.Frame) int {
	n := 1
	for frames[n-1].More() {
		n++
	}
	return n
}

// Arrive takes a frame's VLAN tag off and finds its link. It returns false if it has none, or the port stands by.
func Arrive(j *engine.Job, port *netdev.Port) bool {
	vlan := j.Untag()
	for _, upper := range port.Uppers {
		if upper.VLAN == vlan {
			j.In = upper.Link
			return !port.Standby
		}
	}
	return false
}
