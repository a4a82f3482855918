package failover

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weir-lb/weir/bench/lab"
	"github.com/weir-lb/weir/ctrl"
)

// via has the router send the VIP to one machine.
func (p *pair) via(m lab.Machine) {
	p.Router.Sh(p.t,
		fmt.Sprintf("ip route replace %s via %s", p.VIP.V4, m.V4),
		fmt.Sprintf("ip route replace %s via %s", p.VIP.V6, m.V6))
}

// awaitFlows waits until the first VIP, which is TCP over IPv4, has so many open flows.
func awaitFlows(t *testing.T, w *lab.Weir, n uint64) {
	t.Helper()
	lab.Eventually(t, func() error { return lab.Equal(w.Host.Name+"'s open flows", w.VIPs(t)[0].Flows, n) })
}

func resets(t *testing.T, w *lab.Weir) uint64 { return w.Status(t).Workers[0].Resets }

func TestClosesActivityAndAffinityAreSynced(t *testing.T) {
	p := newPair(t, 2)
	p.via(p.a)
	vips := "vips:\n" + entries(p.VIP,
		"algorithm: leastConnections, sessionAffinity: clientIP, timeouts: {idle: 4s}", p.Backends...)
	a := p.start(p.a, p.sync(), vips)
	a.AwaitBackend(t, p.Backends[0].Machine, ctrl.Healthy)
	a.AwaitBackend(t, p.Backends[1].Machine, ctrl.Healthy)

	// While the first client's connection is open, all others go to the other backend, whatever their hash says.
	clients := map[string]string{}
	dialFrom := func(from string) *lab.Conn {
		p.Client.Sh(t, "ip address replace "+from+"/24 dev eth0", "ip route replace default via 198.51.100.1 src "+from)
		return p.Client.Dial(t, "tcp", echo(p.VIP.V4))
	}
	busy := dialFrom("198.51.100.2")
	go func() {
		for busy.TryEcho(1, lab.Patience) == nil {
			time.Sleep(200 * time.Millisecond)
		}
	}()
	connectFrom := func(first, last int) {
		for n := first; n <= last; n++ {
			from := fmt.Sprint("198.51.100.", n)
			conn := dialFrom(from)
			clients[from] = conn.Backend
			lab.Check(t, conn.Close())
			awaitFlows(t, a, 1)
		}
	}
	connectFrom(10, 14) // these come with the copy,
	b := p.start(p.b, p.sync(), vips)
	awaitSync(t, b)
	connectFrom(15, 19)         // and these as changes
	time.Sleep(6 * time.Second) // the peer hears of the first only by its activity, for longer than its timeout
	lab.Check(t, lab.Equal("flows that have expired at the peer", b.Status(t).FlowsEnded["expired"], 0))
	awaitFlows(t, b, 1)
	lab.Check(t, busy.Close())
	awaitFlows(t, b, 0)

	p.via(p.b)
	for from, backend := range clients {
		lab.Check(t, lab.Equal("the backend of "+from, dialFrom(from).Backend, backend))
	}
}

func TestAFlowIsCheckedAgainstTheModelAndFetchedOnceThatAgrees(t *testing.T) {
	p := newPair(t, 2)
	p.via(p.a)
	a := p.start(p.a, p.sync(), "vips:\n"+entries(p.VIP, "", p.Backends[0]))
	conn := p.Client.Dial(t, "tcp", echo(p.VIP.V4))
	b := p.start(p.b, p.sync(), "vips:\n"+entries(p.VIP, "", p.Backends[1]))
	lab.Check(t, lab.Equal("refused", awaitSync(t, b).Refused["unserved"], 1))
	lab.Check(t, lab.Equal("flows", b.Status(t).Flows, 0))

	lab.Check(t, b.Reload(t, file(p.sync(), "vips:\n"+entries(p.VIP, "", p.Backends...))))
	awaitFlows(t, b, 1)
	for _, backends := range [][]*lab.Backend{p.Backends[1:], p.Backends} {
		lab.Check(t, b.Reload(t, file(p.sync(), "vips:\n"+entries(p.VIP, "", backends...))))
	}
	awaitFlows(t, b, 1)
	p.via(p.b)
	conn.Echo(t, 100)

	t.Log("Its replies pass its first appliance. Once that is surely dead, the client is told.")
	a.Kill()
	err := conn.TryEcho(1, 3*lab.Patience)
	lab.Check(t, lab.Equal(fmt.Sprint("a reset, in ", err), errors.Is(err, syscall.ECONNRESET), true))
}

func TestAMovedFlowShowsEachApplianceOneFINAndStillCloses(t *testing.T) {
	p := newPair(t, 1)
	p.via(p.a)
	vips := "vips:\n" + entries(p.VIP, "", p.Backends...)
	a, b := p.start(p.a, p.sync(), vips), p.start(p.b, p.sync(), vips)
	conn := p.Client.Dial(t, "tcp", echo(p.VIP.V4))
	awaitSync(t, a)
	awaitFlows(t, b, 1)
	p.via(p.b)

	// Neither is to hear of the other's FIN before it has seen its own.
	unblockA := p.a.Filter(t, "input", "tcp sport 9874 drop")
	unblockB := p.b.Filter(t, "input", "tcp sport 9874 drop")
	lab.Check(t, conn.Conn.(*net.TCPConn).CloseWrite())
	_, err := io.ReadAll(conn)
	lab.Check(t, err)
	unblockA()
	unblockB()
	awaitFlows(t, a, 0)
	awaitFlows(t, b, 0)
}

func TestAPeerThatLagsHoldsUpNoWorkerAndHoldsBackResets(t *testing.T) {
	p := newPair(t, 1)
	p.via(p.b)
	vips := "vips:\n" + entries(p.VIP, "", p.Backends...)
	a, b := p.start(p.a, p.sync(), vips), p.start(p.b, p.sync(), vips)
	awaitSync(t, a)
	awaitSync(t, b)
	queue := lab.Port{Host: p.Router.Host, Link: "eth0"}.OpenQueue(t, 0)
	wire := lab.Wire{From: p.Router.Interface(t, "eth0").HardwareAddr, To: p.b.Interface(t, "eth0").HardwareAddr}
	stray := func(port uint16) {
		lab.Inject(t, queue, wire.Frame(t, netip.AddrPortFrom(p.Client.V4, port), echo(p.VIP.V4), "ack", ""))
	}

	a.Signal(t, syscall.SIGSTOP)
	awaitStatus(t, b, "lagging")
	lab.Check(t, lab.Equal("connections", p.Client.Shares(t, "tcp", echo(p.VIP.V4), 200)[p.Backends[0].Name], 200))
	for range 10 {
		stray(1000)
		time.Sleep(100 * time.Millisecond)
	}
	lab.Eventually(t, func() error { return lab.Equal("strays", b.Status(t).Workers[0].Drops["no_flow"], 10) })
	lab.Check(t, lab.Equal("resets", resets(t, b), 0))

	a.Signal(t, syscall.SIGCONT)
	lab.Eventually(t, func() error {
		stray(1000)
		return lab.Equal("there is a reset", resets(t, b) > 0, true)
	})
}

func TestAPeerWithoutTheKeyCanNeitherReadNorInsertFlows(t *testing.T) {
	p := newPair(t, 1)
	p.via(p.a)
	vips := "vips:\n" + entries(p.VIP, "", p.Backends...)
	other := lab.WriteFile(t, filepath.Join(lab.TempDir(t), "other.pem"), strings.Repeat("another ", 5))
	wire := lab.Port{Host: p.b.Host, Link: "eth0"}.Capture(t)
	a, b := p.start(p.a, p.sync(), vips), p.start(p.b, strings.Replace(p.sync(), p.key, other, 1), vips)
	p.Client.Dial(t, "tcp", echo(p.VIP.V4))
	p.via(p.b)
	p.Client.Dial(t, "tcp", echo(p.VIP.V6))
	for _, w := range []*lab.Weir{a, b} {
		awaitStatus(t, w, "it has another key")
		lab.Check(t, lab.Equal("flows", w.Status(t).Flows, 1))
	}

	t.Log("Nor does a client get anything that trusts the appliance, and shows no key.")
	for _, config := range []*tls.Config{{NextProtos: []string{"weir-sync/1"}}, {MaxVersion: tls.VersionTLS12}, nil} {
		conn, err := p.Client.DialContext(t.Context(), "tcp", net.JoinHostPort(p.a.V4.String(), "9874"))
		lab.Check(t, errors.Join(err, conn.SetDeadline(time.Now().Add(lab.Patience))))
		if config != nil {
			config.InsecureSkipVerify = true
			conn = tls.Client(conn, config)
		}
		_, _ = conn.Write([]byte("GET / HTTP/1.0\r\n\r\n"))
		got, err := io.ReadAll(conn)
		lab.Check(t, errors.Join(lab.Equal("bytes", len(got), 0), lab.Equal("it timed out", lab.TimedOut(err), false)))
		_ = conn.Close()
	}
	lab.Check(t, lab.Equal("subscribers", a.Status(t).FlowSync.Subscribers, 0))

	t.Log("With the key, as an editor on Windows saves it, the flows come, and not in the clear.")
	lab.WriteFile(t, other, "\ufeff"+strings.ReplaceAll(read(t, p.key), " ", "\r\n"))
	lab.Check(t, b.Reload(t, read(t, b.Config)))
	awaitFlows(t, b, 1)
	frames := 0
	wire.Next(t, func(frame []byte) bool {
		if len(frame) > 54 && string(frame[26:30]) == string(p.a.V4.AsSlice()) && frame[23] == syscall.IPPROTO_TCP {
			frames++
			lab.Check(t, lab.Equal("the client's address is on the wire",
				strings.Contains(string(frame[54:]), string(p.Client.V4.AsSlice())), false))
		}
		return frames > 40
	})
	lab.Check(t, lab.Equal("the key is shown",
		strings.Contains(a.Output()+a.Run(t, "status", "-o", "json"), "secret"), false))
}

func TestAHandshakeThatIsUnderWayFollowsItsGroup(t *testing.T) {
	p := newPair(t, 1)
	vips := "vips:\n" + entries(p.VIP, "", p.Backends...)
	a := p.start(p.a, group(150, "snatAddresses: "+quoted(groupSNAT), p.VIP), p.sync(), vips)
	awaitRole(t, a, ctrl.Master)
	b := p.start(p.b, group(100, "snatAddresses: "+quoted(groupSNAT), p.VIP), p.sync(), vips)
	awaitSync(t, b)

	// The client takes itself for connected, and its last packet of the three is held up.
	unblock := p.Client.Filter(t, "output", "tcp flags != syn drop")
	conn, err := p.Client.DialContext(t.Context(), "tcp", echo(p.VIP.V4).String())
	lab.Check(t, err)
	defer conn.Close()
	a.Stop(t)
	awaitRole(t, b, ctrl.Master)
	unblock()
	lab.Check(t, conn.SetDeadline(time.Now().Add(lab.Patience)))
	_, err = conn.Read(make([]byte, 1))
	lab.Check(t, err)
}

func TestFlowsFromReservedPortsComeBackFromAPeer(t *testing.T) {
	p := newPair(t, 1)
	p.a.Sysctl(t, "ipv4/ip_local_port_range=1024 65535")
	p.via(p.a)
	vips := "vips:\n" + entries(p.VIP, "", p.Backends...)
	a, b := p.start(p.a, p.sync(), vips), p.start(p.b, p.sync(), vips)
	conn := p.Client.Dial(t, "tcp", echo(p.VIP.V4))
	awaitFlows(t, b, 1)

	a.Kill()
	a.Start(t)
	lab.Check(t, lab.Equal("refused", awaitSync(t, a).Refused["bad_source"], 0))
	conn.Echo(t, 100)
}
