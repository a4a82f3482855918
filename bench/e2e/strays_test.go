package e2e

import (
	"errors"
	"io"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/weir-lb/weir/bench/lab"
)

// The receiver keeps a FIN that is in its window, so no later segment may end just there.
const farOff, inWindow = 1 << 30, 1001

var straySegments = map[string][]lab.Stray{
	"a RST far off":                 {{Flags: "rst", Seq: farOff}},
	"a RST in the window":           {{Flags: "rst ack", Seq: inWindow}},
	"a FIN far off":                 {{Flags: "fin ack", Seq: farOff, Ack: farOff}},
	"a FIN in the window":           {{Flags: "fin ack", Seq: inWindow}},
	"a SYN far off":                 {{Flags: "syn", Seq: farOff}},
	"a SYN in the window":           {{Flags: "syn", Seq: inWindow}},
	"a RST and a SYN far off":       {{Flags: "rst", Seq: farOff}, {Flags: "syn", Seq: farOff}},
	"a RST and a SYN in the window": {{Flags: "rst", Seq: inWindow}, {Flags: "syn", Seq: inWindow}},
	"an ACK in the window":          {{Flags: "ack", Seq: 10 * inWindow}},
}

func TestStraySegmentsEndNoConnection(t *testing.T) {
	t.Parallel()
	eachSituation(t, shortHalfClosed, func(s *trackingSite, interrupt func()) {
		var all []*trackedConn
		strays := make(map[*trackedConn][]lab.Stray)
		for name, segments := range straySegments {
			for _, c := range s.connectAll(name) {
				strays[c] = segments
				all = append(all, c)
			}
		}
		interrupt()

		s.sendStrays(strays)
		lab.Check(s.t, s.inState(all, "established"))
		s.outlastHalfClosed()
		s.turnTableOver()
		lab.Check(s.t, s.inState(all, "established"))
		s.forAll(all, func(c *trackedConn) error { return c.exchange(2000) })

		s.t.Log("Nor have the strays hidden the real close.")
		s.forAll(all, closeInTurn)
		s.awaitState(all, "closed", "leaving", "gone")
		s.expectNoneOpen()
	})
}

// expectNoneOpen checks the counts that limits and leastConnections go by.
func (s *trackingSite) expectNoneOpen() {
	s.t.Helper()
	lab.Eventually(s.t, func() (err error) {
		for _, v := range s.weir.VIPs(s.t) {
			if v.Address != spareVIP.addrs.Like(v.Address) {
				err = errors.Join(err, lab.Equal("open flows of "+v.Key().String(), v.Flows, 0))
			}
		}
		return err
	})
}

// sendStrays waits until Weir has forwarded each connection's.
func (s *trackingSite) sendStrays(strays map[*trackedConn][]lab.Stray) {
	for c, segments := range strays {
		before := s.forwarded(c)
		lab.Check(s.t, c.near.host.SendStrays(c.near.TCPConn, segments...))
		lab.Eventually(s.t, func() error {
			return lab.Equal(c.name+" has passed", s.forwarded(c) >= before+uint64(len(segments)), true)
		})
	}
}

// forwarded counts the packets of c's VIP that have gone the way of its near end's.
func (s *trackingSite) forwarded(c *trackedConn) (n uint64) {
	for _, v := range s.weir.VIPs(s.t) {
		switch {
		case v.Address != c.tuple[1].Addr():
		case c.fromClient:
			n += v.PacketsIn
		default:
			n += v.PacketsOut
		}
	}
	return n
}

// turnTableOver sends SYNs from made-up sources, until they have evicted as many flows as the table holds.
func (s *trackingSite) turnTableOver() {
	s.Router.Sh(s.t, "ip route add blackhole 198.18.0.0/15")
	s.Backends[spareVIP.backend].Filter(s.t, "input", "tcp flags syn drop")
	wire := lab.Wire{
		From: s.Router.Interface(s.t, "eth0").HardwareAddr,
		To:   s.weir.Host.Interface(s.t, "eth0").HardwareAddr,
	}
	sent := 0
	lab.Eventually(s.t, func() error {
		var burst [][]byte
		for range 250 {
			sent++
			source := netip.AddrFrom4([4]byte{198, 18, byte(sent >> 8), byte(sent)})
			burst = append(burst, wire.Frame(s.t, netip.AddrPortFrom(source, 1024), echo(spareVIP.addrs.V4), "syn", ""))
		}
		lab.Port{Host: s.Router.Host, Link: "eth0"}.Transmit(s.t, burst...)
		return lab.Equal("the table has turned over", s.weir.Status(s.t).FlowsEnded["evicted"] > trackedFlows, true)
	})
}

func TestRealResetsAndClosesAreSeen(t *testing.T) {
	t.Parallel()
	eachSituation(t, "", func(s *trackingSite, interrupt func()) {
		idle, busy := s.connectAll("a reset"), s.connectAll("a reset in mid-transfer")
		killed := s.connectAll("a kill")
		closed := s.connectAll("a close")
		delayed, lossy := s.connectAll("a FIN that is lost"), s.connectAll("a close under loss")
		interrupt()

		s.forAll(idle, resetAtOnce)
		s.forAll(busy, resetInMidTransfer)
		s.forAll(killed, killWithDataUnread)
		s.awaitState(slices.Concat(idle, busy, killed), "reset")

		s.forAll(closed, closeInTurn)
		s.closeWithLostFINs(delayed)
		s.closeUnderLoss(lossy)
		s.awaitState(slices.Concat(closed, delayed, lossy), "closed", "leaving")
		s.expectNoneOpen()
	})
}

func expectReset(e tcpEnd) error {
	return lab.Equal("the other end is reset", errors.Is(e.drain(), syscall.ECONNRESET), true)
}

func resetAtOnce(c *trackedConn) error {
	return errors.Join(c.near.SetLinger(0), c.near.Close(), expectReset(c.far))
}

// resetInMidTransfer has data under way in both directions.
func resetInMidTransfer(c *trackedConn) error {
	var transfers sync.WaitGroup
	defer transfers.Wait()
	transfers.Go(func() {
		_, _ = io.Copy(c.far, c.far) // until the reset
		_ = c.far.Close()
	})
	deadline := time.Now().Add(lab.Patience)
	err := errors.Join(c.near.SetDeadline(deadline), c.far.SetDeadline(deadline))
	transfers.Go(func() { _, _ = c.near.Write(make([]byte, 1<<20)) })
	return errors.Join(err, c.near.receive(200<<10), c.near.SetLinger(0), c.near.Close())
}

// killWithDataUnread leaves the near end to a process that never reads, and kills that.
func killWithDataUnread(c *trackedConn) error {
	if err := errors.Join(c.far.send(2), c.near.receive(1)); err != nil {
		return err
	}
	socket, err := c.near.File()
	if err != nil {
		return err
	}
	process := exec.Command("sleep", "60")
	process.ExtraFiles = []*os.File{socket}
	if err := errors.Join(process.Start(), socket.Close(), c.near.Close()); err != nil {
		return err
	}
	err = process.Process.Kill()
	_ = process.Wait() // it reports the kill
	return errors.Join(err, expectReset(c.far))
}

func closeInTurn(c *trackedConn) error { return errors.Join(c.near.CloseWrite(), finishClose(c)) }

// finishClose needs a near end that has closed.
func finishClose(c *trackedConn) error { return errors.Join(c.far.drain(), c.near.drain()) }

// lose has the switch drop the connections' segments that match, before Weir and after it.
func (s *trackingSite) lose(match string) (stop func()) {
	s.LAN.Run(s.t, "nft", "table bridge loss { chain rules { type filter hook forward priority 0; "+
		"tcp dport 7000 "+match+" drop; tcp sport 7000 "+match+" drop; }; }")
	return func() { s.LAN.Run(s.t, "nft", "delete table bridge loss") }
}

// closeWithLostFINs shows Weir a segment from after each FIN, and only then the FIN.
func (s *trackingSite) closeWithLostFINs(conns []*trackedConn) {
	stop := s.lose("tcp flags & fin == fin")
	s.forAll(conns, func(c *trackedConn) error {
		const severalSegments = 30_000 // which draw an ACK at once
		return errors.Join(c.near.CloseWrite(), c.far.send(severalSegments), c.near.receive(severalSegments))
	})
	stop()
	s.forAll(conns, finishClose)
}

// closeUnderLoss ends the loss before TCP has backed off for long.
func (s *trackingSite) closeUnderLoss(conns []*trackedConn) {
	stop := s.lose("numgen random mod 100 < 15")
	results := make(chan error, len(conns))
	for _, c := range conns {
		go func() {
			results <- errors.Join(c.near.send(10_000), c.far.send(10_000), closeInTurn(c))
		}()
	}
	time.Sleep(time.Second)
	stop()
	for range conns {
		lab.Check(s.t, <-results)
	}
}
