package datapath

import (
	"fmt"
	"testing"

	"github.com/weir-lb/weir/fastpath/xsk"
)

func demandsOf(ports, queues, workers int, zeroCopy bool) (list []demand) {
	for port := range ports {
		for queue := range queues {
			list = append(list, demand{
				ifindex: port + 1, queue: queue, worker: queue % workers, duplex: true, zeroCopy: zeroCopy, frameLen: 1518,
			})
		}
	}
	return list
}

func TestSixtyFourQueuesFitTheBudget(t *testing.T) {
	for _, zeroCopy := range []bool{false, true} {
		for _, ports := range []int{1, 2, 4, 16} {
			for _, workers := range []int{1, 4, 64 / ports} {
				layouts := layOut(demandsOf(ports, 64/ports, workers, zeroCopy), BufferBudget)
				if size := footprint(layouts); size > BufferBudget {
					t.Errorf("%d ports, %d workers, zero-copy %v: %d MiB", ports, workers, zeroCopy, size>>20)
				}
			}
		}
	}
}

func TestFewQueuesKeepTheMostFrames(t *testing.T) {
	for _, l := range layOut(demandsOf(1, 8, 8, true), BufferBudget) {
		same(t, "frames", fmt.Sprint(l.config.ReceiveFrames, l.config.TransmitFrames), "4096 2048")
	}
}

func TestEachUMEMSendsOnEveryPortByOneSocket(t *testing.T) {
	sockets := 0
	for _, l := range layOut(demandsOf(2, 32, 2, false), BufferBudget) {
		senders := make(map[int]int)
		for _, q := range l.queues {
			if !q.ReceiveOnly {
				senders[q.Ifindex]++
			}
		}
		same(t, "senders by port", fmt.Sprint(senders), "map[1:1 2:1]")
		same(t, "sockets", len(l.queues), socketsPerUMEM)
		sockets += len(l.queues)
	}
	same(t, "all sockets", sockets, 64)
}

func TestOnlySocketsOfOneModeShareAUMEM(t *testing.T) {
	var got []string
	for _, l := range layOut([]demand{
		{ifindex: 1, frameLen: 1518},
		{ifindex: 2, frameLen: 9018},
		{ifindex: 3, frameLen: 1518, apart: true},
		{ifindex: 4, frameLen: 1526, zeroCopy: true},
		{ifindex: 5, frameLen: 3073, zeroCopy: true},
	}, BufferBudget) {
		got = append(got, fmt.Sprintf("%d copy=%v chains=%v", len(l.queues), l.config.Copy, l.config.Chains()))
	}
	same(t, "UMEMs", fmt.Sprint(got), "[2 copy=true chains=true 1 copy=true chains=false 1 copy=false chains=false 1 copy=false chains=true]")
}

func TestZeroCopyNeverHasSmallChunks(t *testing.T) {
	copied, direct := xsk.Config{FrameLen: 1518, Copy: true}, xsk.Config{FrameLen: 1518}
	same(t, "MiB in copy mode", copied.MemorySize(1)>>20, 12)
	same(t, "MiB with zero-copy", direct.MemorySize(1)>>20, 24)
}

func same[V comparable](t *testing.T, what string, got, want V) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}
