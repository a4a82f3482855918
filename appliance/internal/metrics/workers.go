package metrics

import (
	"strconv"

	"github.com/weir-lb/weir/fastpath"
)

var (
	workerCPU       = gauge("worker_cpu", "The CPU to which a worker is pinned.", "worker")
	workerReceived  = counter("worker_received_packets", "Packets that a worker received.", "worker")
	workerSent      = counter("worker_sent_packets", "Packets that a worker queued for sending.", "worker")
	workerBatches   = counter("worker_batches", "Batches in which a worker received its packets.", "worker")
	workerAnswers   = counter("worker_answers", "Packets that a worker answered itself.", "worker", "kind")
	workerUntracked = counter("worker_untracked_packets", "Packets forwarded under DSR by hash alone, without a flow.",
		"worker")
	workerFrames = gauge("worker_frames", "Where a worker's packet buffers are.", "worker", "state")
	drops        = counter("drops", "Packets that a worker did not forward.", "worker", "reason")
	ringErrors   = counter("ring_errors", "Failures on the rings of an AF_XDP socket.", "interface", "queue", "kind")
)

func (s scrape) worker(id string, w fastpath.WorkerStats) {
	put(s, workerCPU, w.CPU, id)
	put(s, workerReceived, w.Received, id)
	put(s, workerSent, w.Sent, id)
	put(s, workerBatches, w.Batches, id)
	put(s, workerAnswers, w.Resets, id, "reset")
	put(s, workerAnswers, w.Unreachables, id, "unreachable")
	put(s, workerAnswers, w.TooBigs, id, "too_big")
	put(s, workerAnswers, w.TimeExceededs, id, "time_exceeded")
	put(s, workerAnswers, w.Pings, id, "ping")
	put(s, workerUntracked, w.Untracked, id)
	put(s, workerFrames, w.Frames.Free, id, "free")
	put(s, workerFrames, w.Frames.Receiving, id, "receiving")
	put(s, workerFrames, w.Frames.Sending, id, "sending")
	for reason, n := range w.Drops {
		put(s, drops, n, id, reason)
	}
	for _, q := range w.Queues {
		queue := strconv.Itoa(q.Queue)
		put(s, ringErrors, q.RxDropped, q.Interface, queue, "rx_dropped")
		put(s, ringErrors, q.RxRingFull, q.Interface, queue, "rx_ring_full")
		put(s, ringErrors, q.FillEmpty, q.Interface, queue, "fill_empty")
		put(s, ringErrors, q.Invalid, q.Interface, queue, "invalid")
		put(s, ringErrors, q.TxRefused, q.Interface, queue, "tx_refused")
		put(s, ringErrors, q.TxErrors, q.Interface, queue, "tx_error")
	}
}
