package e2e

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/weir-lb/weir/bench/lab"
	"github.com/weir-lb/weir/ctrl"
)

const wholeRange = "ipv4/ip_local_port_range=1024 65535"

// openFlows opens n to the VIP for each protocol and family.
func openFlows(t *testing.T, l *lab.Lab, n int) (conns []*lab.Conn) {
	t.Helper()
	for _, addr := range l.VIP.Both() {
		for range n {
			conns = append(conns, l.Client.Dial(t, "tcp", echo(addr)), l.Client.Dial(t, "udp", echo(addr)))
		}
	}
	return conns
}

// awaitDescriptors waits until the appliance has about so many thousands of descriptors.
func awaitDescriptors(t *testing.T, w *lab.Weir, thousands int) {
	t.Helper()
	lab.Eventually(t, func() error {
		return lab.Equal("thousands of descriptors", (descriptors(t, w)+500)/1000, thousands)
	})
}

func descriptors(t *testing.T, w *lab.Weir) int {
	t.Helper()
	files, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", w.PID()))
	lab.Check(t, err)
	return len(files)
}

func TestTheHostAndSourceNATShareTheWholeEphemeralRange(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Options{Backends: 1})
	b := l.Backends[0]
	l.Balancer.Sysctl(t, wholeRange)
	w := start(t, l, file(quickProbes, tcpAndUDP(l.VIP, "", b)))
	conns := openFlows(t, l, 50)
	taken := make(map[string]bool)
	for _, c := range conns {
		taken[fmt.Sprint(c.LocalAddr().Network(), c.Seen)] = true
	}

	// The host's connections go to the same backend and port.
	// IP_LOCAL_PORT_RANGE has the kernel pick their ports from the top, where the flows' are, and in both parities.
	const localPortRange = 51
	dialer := net.Dialer{Timeout: lab.Patience, Control: func(_, _ string, c syscall.RawConn) (err error) {
		set := func(fd uintptr) {
			err = syscall.SetsockoptInt(int(fd), syscall.IPPROTO_IP, localPortRange, 65535<<16|60000)
		}
		return errors.Join(c.Control(set), err)
	}}
	each(t, b.Addrs, func(t *testing.T, network string, to netip.AddrPort) {
		lab.Check(t, l.Balancer.Do(func() error {
			for range 1000 {
				if err := greet(dialer, network, to, taken); err != nil {
					return err
				}
			}
			return nil
		}))
	})
	for _, c := range conns {
		c.Echo(t, 100)
	}
	w.AwaitBackend(t, b.Machine, ctrl.Healthy)

	t.Log("A server may listen on a reserved TCP port, and a reserved UDP port is closed to the network.")
	lab.Check(t, l.Balancer.Do(func() error {
		listener, err := net.Listen("tcp", ":65535")
		if err != nil {
			return err
		}
		return listener.Close()
	}))
	_, err := l.Client.TryDial("udp", netip.AddrPortFrom(l.Balancer.V4, 65535), lab.Patience)
	if !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("a datagram to a reserved port gave %v", err)
	}
}

// greet has one exchange with a backend, from a port that must not be taken.
func greet(dialer net.Dialer, network string, to netip.AddrPort, taken map[string]bool) error {
	conn, err := dialer.Dial(network, to.String())
	if err != nil {
		return err
	}
	defer conn.Close()
	if taken[network+conn.LocalAddr().String()] {
		return fmt.Errorf("the host was given %s, which a flow has", conn.LocalAddr())
	}
	_, written := conn.Write([]byte("hello"))
	deadline := conn.SetDeadline(time.Now().Add(lab.Patience))
	_, read := conn.Read(make([]byte, 100))
	return errors.Join(written, deadline, read)
}

func TestPortsAreReservedOnlyWhileFlowsNeedThem(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Options{Backends: 1})
	b := l.Backends[0]
	l.Balancer.Sysctl(t, wholeRange)
	const snat = "snat: {addresses: [192.0.2.8, '2001:db8:1::8']}"
	w := l.Balancer.NewWeir(t, binary, file(snat, tcpAndUDP(l.VIP, "", b)))
	w.Launch(t, "prlimit", "--nofile=4000").AwaitReady(t) // of which each protocol gets a quarter
	awaitDescriptors(t, w, 0)

	lab.Check(t, w.Reload(t, file("", vip(l.VIP, "", b))))
	awaitDescriptors(t, w, 1)
	lab.Check(t, w.Reload(t, file("", tcpAndUDP(l.VIP, "", b))))
	awaitDescriptors(t, w, 2)
	w.AwaitBackend(t, b.Machine, ctrl.Healthy)
	conn := l.Client.Dial(t, "tcp", echo(l.VIP.V4))

	t.Log("An open connection keeps TCP's ports, though new ones have an address of their own.")
	lab.Check(t, w.Reload(t, file(snat, tcpAndUDP(l.VIP, "", b))))
	awaitDescriptors(t, w, 1)
	conn.Echo(t, 100)
	awaitDescriptors(t, w, 1)
	lab.Check(t, w.Reload(t, file("")))
	awaitDescriptors(t, w, 0)
}

func TestAPortThatTheHostHasIsReservedOnceItIsFree(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Options{Backends: 1})
	// Of these, 65533 and 65535 are candidates.
	l.Balancer.Sysctl(t, wholeRange, "ipv4/ip_local_reserved_ports=1024-65531")
	own := l.Balancer.ListenPacket(t, "udp", ":65535")
	start(t, l, file("", tcpAndUDP(l.VIP, "healthCheck: {type: none}", l.Backends...)))

	to := echo(l.VIP.V4)
	lab.Check(t, lab.Equal("port", l.Client.Dial(t, "tcp", to).Seen.Port(), 65533))
	if c, err := l.Client.TryDial("tcp", to, 200*time.Millisecond); err == nil {
		t.Errorf("a second connection came from %s", c.Seen)
	}
	lab.Check(t, own.Close())
	lab.Eventually(t, func() error { // it is refused until Weir has the port
		c, err := l.Client.TryDial("tcp", to, lab.Patience)
		if err != nil {
			return err
		}
		return errors.Join(lab.Equal("port", c.Seen.Port(), 65535), c.Close())
	})
}

func TestReservedPortsOutlastARestart(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Options{Backends: 1})
	l.Balancer.Sysctl(t, wholeRange)
	w := start(t, l, file("persist: true\nbpfDir: "+l.Balancer.BPFDir(t), tcpAndUDP(l.VIP, "", l.Backends...)))
	conns := openFlows(t, l, 10)

	refusal := make(chan error, 1)
	stop := make(chan struct{})
	go func() {
		defer close(refusal)
		for i := 0; ; i++ {
			select {
			case <-stop:
				return
			default:
			}
			conn, err := l.Client.TryDial([]string{"tcp", "udp"}[i%2], echo(l.VIP.V4), 3*time.Millisecond)
			if err == nil {
				_ = conn.Close()
			} else if !lab.TimedOut(err) {
				refusal <- err
				return
			}
		}
	}()
	w.Kill()
	w.Start(t)
	close(stop)
	lab.Check(t, <-refusal)

	for _, c := range conns {
		c.Echo(t, 100)
		if c.LocalAddr().Network() != "udp" {
			continue
		}
		err := l.Balancer.Do(func() error {
			_, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(c.Seen))
			return err
		})
		if !errors.Is(err, syscall.EADDRINUSE) {
			t.Errorf("to bind %s, which a flow has, gave %v", c.Seen, err)
		}
	}
	openFlows(t, l, 1)
}
