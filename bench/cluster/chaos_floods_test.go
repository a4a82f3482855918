package cluster_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/mdlayher/packet"

	"github.com/weir-lb/weir/bench/lab"
	"github.com/weir-lb/weir/fastpath"
)

// This file is the traffic that TestChaos makes up: floods, and stray segments for the steady connections.

const (
	// The flood fills a table of this size within seconds.
	chaosFlows = 1500
	// So many sources take turns, of which each tenth of a second has a burst.
	floodSources, floodBurst = 3 * chaosFlows, 25
	// The DSR flood has a VIP of its own, and must cost the steady one no slot. The flooded VIP's own connections
	// would go by the hash alone, which moves them when an appliance that was cut off takes a backend for dead.
	floodedPort = lab.EchoPort + 1
)

// floodFrames has each source send a SYN to the NAT VIP, and to a DSR VIP two ACKs that pass for a connection.
func (c *chaos) floodFrames() (bursts [][][]byte) {
	t := c.t
	wire := lab.Wire{From: c.Client.Interface(t, "eth0").HardwareAddr, To: c.Router.Interface(t, "eth1").HardwareAddr}
	bursts = make([][][]byte, floodSources/floodBurst)
	for n := range floodSources {
		source := lab.ParseAddrs(fmt.Sprintf("198.18.%d.%d", n/250, n%250+1), fmt.Sprintf("2001:db8:ffff:%x::1", n))
		for _, addr := range source.Both() {
			from, direct := netip.AddrPortFrom(addr, 1024), netip.AddrPortFrom(routed.Like(addr), floodedPort)
			bursts[n/floodBurst] = append(bursts[n/floodBurst],
				wire.Frame(t, from, web(c.vip.Like(addr)), "syn", ""),
				wire.Frame(t, from, direct, "ack", ""),
				wire.Frame(t, from, direct, "ack", "x"))
		}
	}
	return bursts
}

// startFlood sends from the client's link, so that the router finds whichever appliance serves.
func (c *chaos) startFlood() (stop func() (sent int)) {
	t := c.t
	// Answers to the made-up sources end at the router.
	c.Router.Sh(t, "ip route add blackhole 198.18.0.0/15", "ip route add blackhole 2001:db8:ffff::/48")
	bursts := c.floodFrames()
	link := c.Client.Interface(t, "eth0")
	socket := lab.Inside(t, c.Client.Host, func() (*packet.Conn, error) { return packet.Listen(link, packet.Raw, 0, nil) })

	flooding, cancel := context.WithCancel(t.Context())
	var (
		running sync.WaitGroup
		sent    int
	)
	running.Go(func() {
		defer func() { _ = socket.Close() }()
		for n := 0; flooding.Err() == nil; n++ {
			for _, frame := range bursts[n%len(bursts)] {
				if _, err := socket.WriteTo(frame, &packet.Addr{HardwareAddr: frame[:6]}); err == nil {
					sent++
				}
			}
			time.Sleep(100 * time.Millisecond)
		}
	})
	t.Cleanup(running.Wait)
	return func() int {
		cancel()
		running.Wait()
		return sent
	}
}

// beganWithCookie returns the client's ends of the connections that any appliance shows as the SYN proxy's.
func (c *chaos) beganWithCookie() (clients []string) {
	for _, w := range c.weirs {
		var flows []fastpath.Entry
		list := w.Run(c.t, "flows", "--port=80", "--protocol=tcp", fmt.Sprint("--limit=", chaosFlows), "-o", "json")
		lab.Check(c.t, json.Unmarshal([]byte(list), &flows))
		for _, f := range flows {
			if f.SYNProxy {
				clients = append(clients, f.Client.String())
			}
		}
	}
	return clients
}

// awaitSYNProxy waits until the flood has turned it on in both families.
func (c *chaos) awaitSYNProxy() {
	for _, addr := range c.vip.Both() {
		lab.Within(c.t, 2*lab.Patience, func() error {
			time.Sleep(500 * time.Millisecond)
			conn := c.Client.Dial(c.t, "tcp", web(addr))
			proxied := slices.Contains(c.beganWithCookie(), conn.LocalAddr().String())
			return errors.Join(conn.Close(), lab.Equal(fmt.Sprint("the SYN proxy is on for ", addr), proxied, true))
		})
	}
}

// expectSomeProxied looks among the connections that last for the whole run.
func (l *steadyLoad) expectSomeProxied() {
	clients := l.beganWithCookie()
	proxied := func(c *steadyConn) bool { return slices.Contains(clients, c.LocalAddr().String()) }
	lab.Check(l.t, lab.Equal("some began with a cookie", slices.ContainsFunc(l.conns[:steadyConnections/2], proxied), true))
}

// No echo ever ends at the numbers in the window, where the receiver would take a stray for real.
const farOff, inWindow = 1 << 30, 5*echoSize + echoSize/4

var straySegments = [][]lab.Stray{
	{{Flags: "rst", Seq: farOff}},
	{{Flags: "rst ack", Seq: inWindow}},
	{{Flags: "fin ack", Seq: farOff, Ack: farOff}},
	{{Flags: "fin ack", Seq: inWindow}},
	{{Flags: "syn", Seq: inWindow}},
	{{Flags: "rst", Seq: farOff}, {Flags: "syn", Seq: farOff}},
}

// sendStrays follows one in ten of a TCP connection's echoes with some, from the client and, under NAT, from the pod.
func (l *steadyLoad) sendStrays(c *steadyConn) error {
	stream, isTCP := c.Conn.Conn.(*net.TCPConn)
	if !isTCP || rand.IntN(10) != 0 {
		return nil
	}
	strays := straySegments[rand.IntN(len(straySegments))]
	l.strays.Add(int64(len(strays)))
	err := l.Client.SendStrays(stream, strays...)
	for _, pod := range []lab.Machine{l.a.Machine, l.b.Machine} {
		if pod.Name == c.Backend {
			l.strays.Add(int64(len(strays)))
			from := netip.AddrPortFrom(pod.Like(c.Seen.Addr()), lab.EchoPort)
			err = errors.Join(err, pod.GuessStrays(from, c.Seen, strays...))
		}
	}
	return err
}
