package failover

import (
	"errors"
	"testing"
	"time"

	"github.com/weir-lb/weir/bench/lab"
)

const shortIdle = "timeouts: {idle: 2s}"

// whileEchoing has each connection exchange data for longer than shortIdle, and meanwhile calls f.
// One lost datagram fails it.
func whileEchoing(t *testing.T, conns []*lab.Conn, f func()) {
	t.Helper()
	stop, result := make(chan struct{}), make(chan error, 1)
	go func() {
		for {
			for _, c := range conns {
				seen := c.Seen
				if err := errors.Join(c.TryEcho(100, lab.Patience), lab.Equal("source", c.Seen, seen)); err != nil {
					result <- err
					return
				}
			}
			select {
			case <-stop:
				result <- nil
				return
			case <-time.After(time.Millisecond):
			}
		}
	}()
	func() {
		defer close(stop)
		time.Sleep(4 * time.Second)
		f()
	}()
	lab.Check(t, <-result)
}

// established opens flows that the lane carries. It leaves a UDP flow's first exchanges to the workers.
func (p *pair) established() (conns []*lab.Conn) {
	const firstExchanges = 4
	for _, addr := range p.VIP.Both() {
		for _, network := range []string{"tcp", "udp"} {
			conn := p.Client.Dial(p.t, network, echo(addr))
			for range firstExchanges {
				conn.Echo(p.t, 1)
			}
			conns = append(conns, conn)
		}
	}
	return conns
}

func TestExpressLosesNoPacketWhileTheProcessIsDown(t *testing.T) {
	p := newPair(t, 1)
	p.LAN.Wire(t, p.a.Name)
	p.via(p.a)
	persist := "persist: true\nbpfDir: " + p.a.BPFDir(t)
	w := p.start(p.a, "express: true", persist, "vips:", entries(p.VIP, shortIdle, p.Backends...))
	conns := p.established()

	w.Kill()
	whileEchoing(t, conns, func() {
		w.Start(t)
		w.Stop(t)
		w.Start(t)
		time.Sleep(1500 * time.Millisecond) // past a sweep
	})
	for _, v := range w.VIPs(t) {
		lab.Check(t, lab.Equal("flows, and those that began afresh", [2]uint64{v.Flows, v.FlowsOpened}, [2]uint64{1, 0}))
	}

	for _, keys := range []string{"express: false", "express: true\nmaxFlows: 1000"} {
		w.Stop(t)
		lab.WriteFile(t, w.Config, file(keys, persist, "vips:", entries(p.VIP, "", p.Backends...)))
		w.Start(t)
		for _, c := range conns {
			c.Echo(t, 100)
		}
	}
	lab.Check(t, lab.Equal("carried again", w.Status(t).Express.Packets > 0, true))
}

func TestExpressKeepsAPeersCopiesAlive(t *testing.T) {
	p := newPair(t, 1)
	p.LAN.Wire(t, p.a.Name)
	p.via(p.a)
	vips := "vips:\n" + entries(p.VIP, "timeouts: {idle: 4s}", p.Backends...)
	a, b := p.start(p.a, "express: true", p.sync(), vips), p.start(p.b, p.sync(), vips)
	awaitSync(t, b)
	whileEchoing(t, p.established(), func() {
		time.Sleep(3 * time.Second)
		lab.Check(t, lab.Equal("few packets reached a worker", a.Status(t).Workers[0].Received < 40, true))
		awaitFlows(t, b, 1)
	})
}
