package main

import (
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-lb/weir/bench/lab"
)

// nftSYNProxy answers SYNs before conntrack sees them, as its manual advises.
var nftSYNProxy = contender{"nftables synproxy", func(t lab.T, j job) tasks {
	const rules = `table ip flood {
		chain early { type filter hook prerouting priority raw; tcp flags syn notrack; }
		chain forward { type filter hook forward priority filter; ct state invalid,untracked synproxy mss 1460 wscale 7 sack-perm; }
	}`
	j.host.Forward(t)
	j.host.Sysctl(t, "ipv4/tcp_syncookies=1", "ipv4/conf/all/send_redirects=0", "ipv4/conf/"+j.ports[0].Link+"/send_redirects=0")
	j.host.Run(t, "nft", rules)
	return nil
}}

// cookies has each contender answer SYNs, in the loop of the small packets.
func (b *bench) cookies(t lab.T) {
	weir := b.weirAs("Weir", "", unprobed+", synProxy: always")
	entrants := under(load{vip: vips.V4, flows: 1 << 16, syns: true}, weir, nftSYNProxy)
	rates, _ := b.compare(t, "64k sources", 3*b.rounds, entrants)
	b.report.ratio("Weir / nftables", rates[0], rates[1], atLeast(1))
}

const (
	defaultFlows = 1 << 18
	floodSYNs    = 10 * defaultFlows
	// One worker answers several times as many, but the router and the clients need the other core.
	floodRate      = 100_000
	clientInterval = 2 * time.Millisecond
)

// flood has real clients connect to a VIP with default settings, while it gets ten SYNs for each slot of the table.
func (b *bench) flood(t lab.T) {
	l := lab.New(t, lab.Options{Backends: 1})
	l.Router.Sh(t, "ip route add blackhole 198.18.0.0/15")
	vip := netip.AddrPortFrom(l.VIP.V4, lab.EchoPort)
	config := fmt.Sprintf("{interface: eth0, vips: [{address: %s, port: %d, backends: [{address: %s}]}]}",
		vip.Addr(), vip.Port(), l.Backends[0].V4)
	w := l.Balancer.NewWeir(t, b.weir, config).Start(t)
	queue := lab.Port{Host: l.LAN.Host, Link: "balancer"}.OpenQueue(t, 0)
	wire := lab.Wire{From: l.Router.Interface(t, "eth0").HardwareAddr, To: l.Balancer.Interface(t, "eth0").HardwareAddr}

	clients := startClients(l.Client.Host, vip)
	var memory []float64
	start := time.Now()
	for n := range floodSYNs {
		if n%(floodSYNs/10) == 0 {
			memory = append(memory, footprint(t, w.PID()))
		}
		if n%batchSize == 0 {
			time.Sleep(time.Until(start.Add(time.Duration(n) * time.Second / floodRate)))
		}
		from := netip.AddrPortFrom(clientOf(n%defaultFlows/2, vip.Addr()).Addr(), uint16(1024+n%2+n/defaultFlows*2))
		lab.Inject(t, queue, wire.Frame(t, from, vip, "syn", ""))
	}
	took := time.Since(start)
	tried, connected := clients.stop()

	row := func(name, unit string, value float64, g goal) {
		s := b.report.series("A flood of ten times the table", name, unit)
		s.add(value)
		b.report.expect(s, g)
	}
	row("SYNs", "a second", floodSYNs/took.Seconds(), reported)
	row("of those, sent to the backend", "SYNs", float64(w.VIPs(t)[0].FlowsOpened)-float64(connected), reported)
	row("real clients", "connections", float64(tried), reported)
	row("not served within 1 s", "in 1,000", 1000*float64(tried-connected)/float64(tried), atMost(1))
	row("growth of memory after the first tenth", "MiB", (slices.Max(memory[1:])-memory[1])/(1<<20), atMost(4))
}

// clients connect at a steady rate, whatever becomes of those before them.
type clients struct {
	done             chan struct{}
	running          sync.WaitGroup
	tried, connected atomic.Int64
}

func startClients(host *lab.Host, to netip.AddrPort) *clients {
	c := &clients{done: make(chan struct{})}
	c.running.Go(func() {
		for tick := time.Tick(clientInterval); ; {
			select {
			case <-c.done:
				return
			case <-tick:
				c.running.Go(func() { c.connect(host, to) })
			}
		}
	})
	return c
}

// connect counts a connection only once the backend's greeting has come.
func (c *clients) connect(host *lab.Host, to netip.AddrPort) {
	c.tried.Add(1)
	start := time.Now()
	conn, err := host.TryDial("tcp", to, time.Second)
	if err != nil {
		return
	}
	if time.Since(start) <= time.Second {
		c.connected.Add(1)
	}
	_ = conn.Close()
}

func (c *clients) stop() (tried, connected int64) {
	close(c.done)
	c.running.Wait()
	return c.tried.Load(), c.connected.Load()
}
