package main

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"github.com/weir-lb/weir/bench/internal/peers"
	"github.com/weir-lb/weir/bench/lab"
	"github.com/weir-lb/weir/fastpath/xsk"
)

// An open loop would measure livelock. The source keeps this many packets in
// flight, which no queue on the way is too short for.
const window = 192

var vips = lab.ParseAddrs("203.0.113.1", "2001:db8:ff::1")

// datagram returns the n-th flow's frame, with 18 bytes of payload: in IPv4, 64 bytes on a wire with the FCS.
func datagram(t lab.T, n int, vip netip.Addr, from, to net.HardwareAddr) []byte {
	source := binary.BigEndian.AppendUint32(nil, 198<<24|18<<16+1+uint32(n))
	if vip.Is6() {
		source = append(lab.Outside(0).V6.AsSlice()[:12], source...)
	}
	client, _ := netip.AddrFromSlice(source) // it has either length
	return lab.Wire{From: from, To: to}.Frame(t, netip.AddrPortFrom(client, uint16(1024+n%60000)), netip.AddrPortFrom(vip, 9), "udp", string(make([]byte, 18)))
}

// A loop is a source and a sink on one end of a veth pair, and a contender on the other.
type loop struct {
	host      *lab.Host
	source    *xsk.UMEM
	sink      *peers.Programs
	frames    [][]byte // one for each flow, shuffled
	forwarder tasks
}

func newLoop(t lab.T, c contender, vip netip.Addr, flows int) *loop {
	near, far := newPort(lab.NewHost(t, "load")), newPort(lab.NewHost(t, "forwarder"))
	lab.Connect(t, near, far, 1)
	near.Assign(t, lab.OnLAN(1))
	far.Assign(t, lab.OnLAN(2))
	far.RouteVia(t, lab.OnLAN(1))
	pollReceive(t, far, near)
	pollReceive(t, near, far)

	sink, err := peers.Load(0)
	lab.Check(t, err)
	t.Cleanup(func() { _ = sink.Close() })
	from, to := near.Interface(t, near.Link), far.Interface(t, far.Link)
	lab.Check(t, near.Do(func() error {
		attached, err := link.AttachXDP(link.XDPOptions{Program: sink.Sink, Interface: from.Index, Flags: link.XDPDriverMode})
		if err == nil {
			t.Cleanup(func() { _ = attached.Close() })
		}
		return err
	}))

	l := &loop{host: near.Host, source: near.OpenQueue(t, 0), sink: sink}
	backends := serverAddrs(t, near, vip)
	l.forwarder = c.start(t, job{far.Host, []lab.Port{far}, "udp", netip.AddrPortFrom(vip, 9), backends})
	l.forwarder = append(l.forwarder, threadReceive(t, far, forwarderCPU))
	threadReceive(t, near, loadCPU)
	for _, addr := range backends {
		lab.Eventually(t, func() error { return far.Ping(t, addr) })
	}
	var all []byte // in one piece, so that the source misses no cache
	for _, n := range rand.New(rand.NewPCG(1, 2)).Perm(flows) {
		all = append(all, datagram(t, n, vip, from.HardwareAddr, to.HardwareAddr)...)
	}
	l.frames = slices.Collect(slices.Chunk(all, len(all)/flows))
	return l
}

// run sends for at least a duration and one round of the flows, and returns how many packets that was.
// It fails if even one does not come back.
func (l *loop) run(t lab.T, d time.Duration) int {
	var sent int
	onCPU(t, loadCPU, func() (err error) {
		sent, err = l.pump(time.Now().Add(d))
		return err
	})
	return sent
}

func (l *loop) pump(end time.Time) (sent int, err error) {
	before, err := l.sink.Count()
	for progress := time.Now(); err == nil; {
		var count uint64
		count, err = l.sink.Count()
		inFlight, now := sent-int(count-before), time.Now()
		switch done := now.After(end) && sent >= len(l.frames); {
		case done && inFlight == 0:
			return sent, err
		case now.Sub(progress) > 2*time.Second:
			return sent, fmt.Errorf("%d of %d packets were lost", inFlight, sent)
		case done || inFlight > window-batchSize:
			_, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) // to the sink
		default:
			for range batchSize {
				f, ok := l.source.Alloc()
				f.Len = uint32(len(l.frames[0]))
				copy(l.source.Bytes(f), l.frames[sent%len(l.frames)])
				if !ok || !l.source.Sockets[0].Send(f) {
					return sent, errors.New("the source has no frame left")
				}
				sent++
			}
			progress = now
		}
		l.source.Flush()
	}
	return sent, err
}

// The machine's speed drifts within seconds, so this part takes more turns, and shorter ones.
const turns = 5

// measure takes one turn, and returns the rate and the forwarder's CPU time for each packet.
func (l *loop) measure(t lab.T, round time.Duration) (mpps, ns float64) {
	l.run(t, round/40) // creates the flows
	start, cpu := time.Now(), l.forwarder.cpuTime(t)
	packets := float64(l.run(t, round/turns))
	return packets / time.Since(start).Seconds() / 1e6, float64(l.forwarder.cpuTime(t)-cpu) / packets
}

func (b *bench) udp(t lab.T) {
	for _, size := range []struct {
		name       string
		flows      int
		vsNftables goal
	}{{"1k", 1 << 10, ahead}, {"64k", 1 << 16, atLeast(1.25)}} {
		var (
			trials []trial
			rates  []*series
		)
		contenders := []contender{b.weirContender(), bare, nftables}
		for _, c := range contenders {
			rates = append(rates, b.report.series("64-byte UDP, "+size.name+" flows", c.name, "Mpps"))
		}
		for i, c := range contenders {
			l, cost := newLoop(t, c, vips.V4, size.flows), b.report.series("CPU for each packet, "+size.name+" flows", c.name, "ns")
			trials = append(trials, func() {
				mpps, ns := l.measure(t, b.duration)
				rates[i].add(mpps)
				cost.add(ns)
			})
		}
		interleave(turns*b.rounds, trials)
		b.report.ratio("Weir / bare loop", rates[0], rates[1], atLeast(0.9))
		b.report.ratio("Weir / nftables", rates[0], rates[2], size.vsNftables)
	}
}
