package cluster_test

import (
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/mdlayher/arp"

	"github.com/weir-lb/weir/bench/lab"
	"github.com/weir-lb/weir/ctrl"
)

// This file is what must hold throughout TestChaos.

// awaitRecovery waits until all is as before a fault, and each address on the link has one owner.
func (c *chaos) awaitRecovery() {
	t := c.t
	lab.Within(t, 4*lab.Patience, func() error {
		var errs []error
		masters := 0
		for _, w := range c.weirs {
			s := w.Status(t)
			if len(s.Groups) != 1 || len(s.Peers) != 1 || len(s.FlowSync.Peers) != 1 {
				return fmt.Errorf("%s has %d groups, %d routers and %d peers",
					s.Name, len(s.Groups), len(s.Peers), len(s.FlowSync.Peers))
			} else if s.Groups[0].Role == ctrl.Master {
				masters++
			}
			errs = append(errs, lab.Equal(s.Name, fmt.Sprintln(s.Faults, s.Kubernetes.Connected, s.Peers[0].State,
				s.Peers[0].BFD, s.FlowSync.Peers[0].State, s.Groups[0].Reason), "[] true established up current \n"))
		}
		if err := errors.Join(append(errs, lab.Equal("masters", masters, 1))...); err != nil {
			return err
		}
		return errors.Join(c.oneOwner(c.vip.V4), c.oneOwner(lab.OnLAN(199).V4))
	})
	defer c.showRoutesOnFailure()
	for _, addr := range routed.Both() {
		c.router.AwaitForwarding(t, addr, lab.OnLAN(2), lab.OnLAN(3))
	}
}

// showRoutesOnFailure tells whether an appliance has withheld a route, or the router has lost it.
func (c *chaos) showRoutesOnFailure() {
	if !c.t.Failed() {
		return
	}
	c.t.Log("the router has learnt", c.router.Routes(c.t))
	for _, w := range c.weirs {
		c.t.Log(w.Status(c.t).Peers, w.Run(c.t, "vips"))
	}
}

// oneOwner asks the link.
func (c *chaos) oneOwner(addr netip.Addr) error {
	from := c.Backends[0]
	link := from.Interface(c.t, "eth0")
	asker := lab.Inside(c.t, from.Host, func() (*arp.Client, error) { return arp.Dial(link) })
	defer func() { _ = asker.Close() }()
	lab.Check(c.t, errors.Join(asker.Request(addr), asker.SetDeadline(time.Now().Add(150*time.Millisecond))))
	owners := make(map[string]bool)
	for {
		p, _, err := asker.Read()
		if err != nil {
			break
		}
		if p.SenderIP == addr {
			owners[p.SenderHardwareAddr.String()] = true
		}
	}
	return lab.Equal(fmt.Sprint("owners of ", addr), len(owners), 1)
}

const steadyConnections, echoSize = 64, 200

// A steadyLoad is connections that must all survive, in each mode, protocol and family.
type steadyLoad struct {
	*chaos
	conns  []*steadyConn
	opened int
	echoes atomic.Int64
	strays atomic.Int64
}

type steadyConn struct {
	*lab.Conn
	echoed  atomic.Int64
	closing atomic.Bool
	result  chan error
}

func newSteadyLoad(c *chaos) *steadyLoad {
	l := &steadyLoad{chaos: c}
	c.t.Cleanup(func() {
		for _, conn := range l.conns {
			conn.closing.Store(true)
		}
	})
	return l
}

// renew opens so many, and closes as many of the younger half. So the older half lives through the whole run.
func (l *steadyLoad) renew(n int) {
	for range n {
		network := []string{"tcp", "udp"}[l.opened%2]
		addr := []lab.Addrs{l.vip, routed}[l.opened/2%2].Both()[l.opened/4%2]
		to := web(addr)
		if addr == routed.Like(addr) {
			to = netip.AddrPortFrom(addr, lab.EchoPort)
		}
		conn := &steadyConn{result: make(chan error, 1)}
		lab.Eventually(l.t, func() (err error) {
			conn.Conn, err = l.Client.TryDial(network, to, 3*time.Second)
			if err == nil && conn.Backend == l.c.Name {
				return errors.Join(errors.New("it reached the backend that comes and goes"), conn.Close())
			}
			return err
		})
		go func() { conn.result <- errors.Join(l.keep(conn, network), conn.Close()) }()
		l.conns = append(l.conns, conn)
		l.opened++
	}
	for len(l.conns) > steadyConnections {
		l.close(steadyConnections / 2)
	}
	l.awaitEchoes()
	time.Sleep(200 * time.Millisecond) // a crash may lose the connections of the last moment
}

func (l *steadyLoad) keep(c *steadyConn, network string) error {
	for way := fmt.Sprint(c.Backend, " seeing ", c.Seen); !c.closing.Load(); time.Sleep(100 * time.Millisecond) {
		err := c.TryEcho(echoSize, map[string]time.Duration{"tcp": 10 * lab.Patience, "udp": time.Second}[network])
		if err != nil && network == "udp" {
			continue // datagrams may be lost, and flows may not
		}
		if err := errors.Join(err, lab.Equal("its way", fmt.Sprint(c.Backend, " seeing ", c.Seen), way)); err != nil {
			return fmt.Errorf("%s from %s to %s was lost at %s: %w", network,
				c.LocalAddr(), c.RemoteAddr(), time.Now().Format(time.StampMilli), err)
		}
		c.echoed.Add(1)
		l.echoes.Add(1)
		if err := l.sendStrays(c); err != nil {
			return err
		}
	}
	return nil
}

// awaitEchoes waits until each has echoed again.
func (l *steadyLoad) awaitEchoes() {
	var before []int64
	for _, c := range l.conns {
		before = append(before, c.echoed.Load())
	}
	for i, c := range l.conns {
		lab.Within(l.t, 4*lab.Patience, func() error {
			if len(c.result) > 0 {
				l.t.Fatal(<-c.result)
			}
			return lab.Equal(fmt.Sprint(c.LocalAddr().Network(), " from ", c.LocalAddr(),
				" to ", c.RemoteAddr(), " goes on"), c.echoed.Load() > before[i], true)
		})
	}
}

func (l *steadyLoad) close(i int) {
	l.conns[i].closing.Store(true)
	lab.Check(l.t, <-l.conns[i].result)
	l.conns = slices.Delete(l.conns, i, i+1)
}

func (l *steadyLoad) end() {
	for _, c := range l.conns {
		c.closing.Store(true)
	}
	for len(l.conns) > 0 {
		l.close(0)
	}
}

// usage is the resources that could leak, by appliance and name.
type usage map[string]int

func (c *chaos) usage() usage {
	t := c.t
	h := make(usage)
	for _, w := range c.weirs {
		response, err := w.Host.HTTP(lab.Patience).Get("http://127.0.0.1:9871/metrics")
		lab.Check(t, err)
		page, err := io.ReadAll(response.Body)
		lab.Check(t, errors.Join(err, response.Body.Close()))
		s := w.Status(t)
		for _, m := range regexp.MustCompile(`(?m)^(?:go_|process_open_)(goroutines|fds) (\d+)`).FindAllSubmatch(page,
			2) {
			h[s.Name+" "+string(m[1])], _ = strconv.Atoi(string(m[2]))
		}
		files, err := os.ReadDir(w.StateDir)
		lab.Check(t, err)
		frames := s.Workers[0].Frames
		h[s.Name+" frames"] = frames.Total - frames.Free - frames.Receiving - frames.Sending
		h[s.Name+" routes"] = strings.Count(w.Host.Sh(t, "ip route show proto 119", "ip -6 route show proto 119"), "\n")
		h[s.Name+" VIPs"] = s.VIPs
		h[s.Name+" files"] = len(slices.DeleteFunc(files, func(f os.DirEntry) bool {
			return filepath.Ext(f.Name()) == ".json"
		}))
	}
	h["router routes"] = len(c.router.Routes(t))
	return h
}

func (c *chaos) awaitNoLeak(before usage) (after usage) {
	lab.Within(c.t, 2*lab.Patience, func() (err error) {
		after = c.usage()
		for name, n := range after {
			// A probe or a request may be under way.
			spare := map[string]int{"goroutines": 4, "fds": 2}[strings.Fields(name)[1]]
			if n > max(before[name], 0)+spare || strings.HasSuffix(name, "frames") && n != 0 {
				err = errors.Join(err, fmt.Errorf("%s: %d, and %d before", name, n, before[name]))
			}
		}
		return err
	})
	return after
}

// lastFlowsEnd checks that no closed connection has kept its port, and that a Service takes the rest with it.
func (c *chaos) lastFlowsEnd() {
	// In a full table, a DSR flow may have lost its slot by its last ACK. That begins another, which has to expire.
	const openingTimeout = 30 * time.Second
	left := func(filter ...string) {
		for _, w := range c.weirs {
			lab.Within(c.t, openingTimeout+lab.Patience, func() error {
				time.Sleep(200 * time.Millisecond) // each look starts a program
				flows := regexp.MustCompile(`(?m)^.* (closed|leaving|reset) .*\n`).ReplaceAllString(w.Run(c.t,
					append([]string{"flows"}, filter...)...), "")
				return lab.Equal(flows, strings.Count(flows, "\n"), 1)
			})
		}
	}
	for _, client := range c.Client.Both() { // the flood's flows have had no close
		left("--protocol=tcp", "--host", client.String())
	}
	c.remove(service("steady", "", ""))
	left("--vip", c.vip.V4.String())
	left("--vip", c.vip.V6.String())
}
