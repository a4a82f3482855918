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

// A load is so many flows, spread over so many VIPs in a row.
type load struct {
	vip         netip.Addr
	flows, vips int
	syns        bool // in place of datagrams
}

func (l load) protocol() string {
	if l.syns {
		return "tcp"
	}
	return "udp"
}

func (l load) name() string {
	if l.syns {
		return "SYNs answered"
	}
	return "Small UDP"
}

func (l load) addrs() (list []netip.Addr) {
	for addr := l.vip; len(list) < max(l.vips, 1); addr = addr.Next() {
		list = append(list, addr)
	}
	return list
}

// clientOf returns the source of the n-th flow.
func clientOf(n int, vip netip.Addr) netip.AddrPort {
	source := binary.BigEndian.AppendUint32(nil, 198<<24|18<<16+1+uint32(n))
	if vip.Is6() {
		source = append(lab.Outside(0).V6.AsSlice()[:12], source...)
	}
	addr, _ := netip.AddrFromSlice(source) // it has either length
	return netip.AddrPortFrom(addr, uint16(1024+n%60000))
}

const discardPort = 9

// datagram returns the n-th flow's frame, with 18 bytes of payload: in IPv4, 64 bytes on a wire with the FCS.
func datagram(t lab.T, n int, vip netip.Addr, from, to net.HardwareAddr) []byte {
	wire := lab.Wire{From: from, To: to}
	return wire.Frame(t, clientOf(n, vip), netip.AddrPortFrom(vip, discardPort), "udp", string(make([]byte, 18)))
}

// frames returns one for each flow, shuffled.
func (l load) frames(t lab.T, from, to net.HardwareAddr) [][]byte {
	var all []byte // in one piece, so that the source misses no cache
	vips := l.addrs()
	for _, n := range rand.New(rand.NewPCG(1, 2)).Perm(l.flows) {
		vip := vips[n%len(vips)]
		if l.syns {
			wire := lab.Wire{From: from, To: to}
			all = append(all, wire.Frame(t, clientOf(n, vip), netip.AddrPortFrom(vip, discardPort), "syn", "")...)
		} else {
			all = append(all, datagram(t, n, vip, from, to)...)
		}
	}
	return slices.Collect(slices.Chunk(all, len(all)/l.flows))
}

// A source sends frames on an interface, and counts the datagrams that come back to it.
type source struct {
	umem   *xsk.UMEM
	sink   *peers.Programs
	frames [][]byte
}

// attach runs a program on an interface until t ends.
func attach(t lab.T, options link.XDPOptions) error {
	options.Flags = link.XDPDriverMode
	attached, err := link.AttachXDP(options)
	if err == nil {
		t.Cleanup(func() { _ = attached.Close() })
	}
	return err
}

// open must be called in the interface's network namespace.
func (s *source) open(t lab.T, ifindex int) (err error) {
	s.sink, err = peers.Load(0)
	if err != nil {
		return err
	}
	t.Cleanup(func() { _ = s.sink.Close() })
	if err := attach(t, link.XDPOptions{Program: s.sink.Sink, Interface: ifindex}); err != nil {
		return err
	}
	s.umem, err = xsk.Open([]xsk.Queue{{Ifindex: ifindex}}, xsk.Config{})
	if err != nil {
		return err
	}
	t.Cleanup(func() { _ = s.umem.Close() })
	return nil
}

// run sends for at least a duration and one round of the flows, and returns how many packets that was.
// It fails if even one does not come back.
func (s *source) run(t lab.T, d time.Duration) int {
	var sent int
	onCPU(t, loadCPU, func() (err error) {
		sent, err = s.pump(time.Now().Add(d))
		return err
	})
	return sent
}

// pump keeps the window full until end, and then waits for what is in flight.
func (s *source) pump(end time.Time) (sent int, err error) {
	before, err := s.sink.Count()
	if err != nil {
		return 0, err
	}
	lastSend := time.Now()
	for {
		count, err := s.sink.Count()
		if err != nil {
			return sent, err
		}
		inFlight := sent - int(count-before)
		now := time.Now()
		done := now.After(end) && sent >= len(s.frames)
		switch {
		case done && inFlight <= 0:
			return sent, nil
		case now.Sub(lastSend) > 2*time.Second:
			return sent, fmt.Errorf("%d of %d packets were lost", inFlight, sent)
		case done || inFlight > window-batchSize:
			s.yield()
		default:
			if fitted := s.send(sent); !fitted {
				return sent, errors.New("the source has no frame left")
			}
			sent += batchSize
			lastSend = now
		}
	}
}

// send queues a batch from the given frame on, and reports whether there was room for all of it.
func (s *source) send(first int) bool {
	defer s.umem.Flush()
	for i := range batchSize {
		f, ok := s.umem.Alloc()
		if !ok {
			return false
		}
		f.Len = uint32(len(s.frames[0]))
		copy(s.umem.Bytes(f), s.frames[(first+i)%len(s.frames)])
		if queued := s.umem.Sockets[0].Send(f); !queued {
			s.umem.Free(f)
			return false
		}
	}
	return true
}

// yield gives the CPU to the sink.
func (s *source) yield() {
	_, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0)
	s.umem.Flush()
}

// flood sends at a rate, whatever comes back, and returns the rates that it reached and that came back.
func (s *source) flood(t lab.T, mpps float64, d time.Duration) (offered, carried float64) {
	onCPU(t, loadCPU, func() error {
		before, err := s.sink.Count()
		sent := 0
		start := time.Now()
		for time.Since(start) < d {
			if float64(sent) < mpps*float64(time.Since(start).Microseconds()) {
				s.send(sent) // what finds no room is lost, as at a card's full ring
				sent += batchSize
			}
			s.yield()
		}
		after, counting := s.sink.Count()
		offered = float64(sent) / float64(d.Microseconds())
		carried = float64(after-before) / float64(d.Microseconds())
		for range 50 { // until the queues are empty
			s.yield()
			time.Sleep(time.Millisecond)
		}
		return errors.Join(err, counting)
	})
	return offered, carried
}

const remoteCommand = "load"

// remote is the source alone, for a forwarder on another machine.
// Its arguments are an interface, the VIP and the forwarder's MAC.
func (b *bench) remote(t lab.T, args []string) {
	device, err := net.InterfaceByName(args[0])
	lab.Check(t, err)
	vip, badVIP := netip.ParseAddr(args[1])
	to, badMAC := net.ParseMAC(args[2])
	lab.Check(t, errors.Join(badVIP, badMAC))
	s := &source{frames: load{vip: vip, flows: 1 << 10}.frames(t, device.HardwareAddr, to)}
	lab.Check(t, s.open(t, device.Index))
	rate := b.report.series("Small UDP, 1k flows", vip.String(), "Mpps")
	interleave(b.rounds, []trial{func() {
		start := time.Now()
		rate.add(float64(s.run(t, b.duration)) / time.Since(start).Seconds() / 1e6)
	}})
}
