package e2e

import (
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"syscall"
	"testing"

	"github.com/weir-lb/weir/bench/lab"
	"github.com/weir-lb/weir/ctrl"
	"github.com/weir-lb/weir/ctrl/model"
)

// leavePorts leaves source NAT so many ports. Weir reserves every other port that the kernel may use.
func leavePorts(t *testing.T, l *lab.Lab, n int) {
	t.Helper()
	l.Balancer.Sysctl(t, wholeRange, fmt.Sprint("ipv4/ip_local_reserved_ports=1024-", 65535-2*n))
}

// isRefusal is true of a reset and of an ICMP error, and false of a timeout.
func isRefusal(err error) bool {
	return errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, syscall.ECONNRESET)
}

// holdUntilRefused takes the destinations in turn. Its connections stay open until the end.
func holdUntilRefused(t *testing.T, from lab.Machine, network string, to ...netip.AddrPort) (conns []*lab.Conn) {
	t.Helper()
	const most = 2000
	for n := range most {
		c, err := from.TryDial(network, to[n%len(to)], lab.Patience)
		if isRefusal(err) {
			return conns
		}
		lab.Check(t, err)
		t.Cleanup(func() { _ = c.Close() })
		c.Echo(t, 1) // under DSR, a UDP flow counts from its second datagram
		conns = append(conns, c)
	}
	t.Fatalf("none of %d connections was refused", most)
	return nil
}

// awaitAnyDrop does not count, since a slow machine sends a SYN twice.
func awaitAnyDrop(t *testing.T, w *lab.Weir, reason string) {
	t.Helper()
	lab.Eventually(t, func() error { return lab.Equal("any dropped as "+reason, drops(t, w, reason) > 0, true) })
}

func TestOneClientCannotTakeAllPortsOfABackend(t *testing.T) {
	t.Parallel()
	const ports = 240
	l := lab.New(t, lab.Options{Backends: 2})
	shared, spare := l.Backends[0], l.Backends[1]
	other, secondVIP := l.Join(t, "other", lab.OnLAN(50), 1), lab.OnLAN(101)
	leavePorts(t, l, ports)
	w := start(t, l, file("", vip(l.VIP, "", shared), vip(secondVIP, "", shared)))

	var conns []*lab.Conn
	for _, addr := range l.VIP.Both() {
		held := holdUntilRefused(t, l.Client, "tcp", echo(addr), echo(secondVIP.Like(addr)))
		lab.Check(t, lab.Equal("the client's share", len(held), ports*7/8))
		conns = append(conns, held...)
		conns = append(conns, dialMany(t, other, "tcp", echo(addr), 5)...)
		conns = append(conns, dialMany(t, other, "tcp", echo(secondVIP.Like(addr)), 5)...)
	}
	awaitAnyDrop(t, w, "no_source_port")

	t.Log("With a second backend, nobody is refused.")
	lab.Check(t, w.Reload(t, file("", vip(l.VIP, "", shared, spare), vip(secondVIP, "", shared))))
	w.AwaitBackend(t, spare.Machine, ctrl.Healthy)
	for _, addr := range l.VIP.Both() {
		lab.Check(t, lab.Equal("passed on to the second", l.Client.Shares(t, "tcp", echo(addr), 30)[spare.Name], 30))
		conns = append(conns, dialMany(t, other, "tcp", echo(addr), 60)...) // half are more than the first has left
	}
	echoAll(t, conns)
}

func TestOneClientCannotTakeAllSlots(t *testing.T) {
	t.Parallel()
	const maxFlows = 512
	for family, addrOf := range map[string]func(lab.Addrs) netip.Addr{
		"4": func(a lab.Addrs) netip.Addr { return a.V4 },
		"6": func(a lab.Addrs) netip.Addr { return a.V6 },
	} {
		t.Run(family, func(t *testing.T) {
			t.Parallel()
			l := lab.New(t, lab.Options{Backends: 1})
			other, secondVIP := l.Join(t, "other", lab.OnLAN(50), 1), lab.OnLAN(101)
			w := start(t, l, file(fmt.Sprint("maxFlows: ", maxFlows),
				tcpAndUDP(l.VIP, "", l.Backends...), vip(secondVIP, "", l.Backends...)))
			first, second := echo(addrOf(l.VIP)), echo(addrOf(secondVIP))

			held := holdUntilRefused(t, l.Client, "tcp", first)
			lab.Check(t, lab.Equal("the client's share", len(held), maxFlows*7/8))
			lab.Check(t, lab.Equal("and at another VIP", len(holdUntilRefused(t, l.Client, "tcp", second)), 0))
			awaitAnyDrop(t, w, "table_full")

			echoAll(t, dialMany(t, other, "tcp", first, 10))
			echoAll(t, dialMany(t, other, "tcp", second, 10))
			echoAll(t, dialMany(t, other, "udp", first, 5))
			echoAll(t, held)
		})
	}
}

func TestMaxConnectionsPerSourceIsAHardLimit(t *testing.T) {
	t.Parallel()
	const limit = 5
	for _, mode := range []model.Mode{model.FullNAT, model.DSR} {
		t.Run(string(mode), func(t *testing.T) {
			t.Parallel()
			l := lab.NewFor(t, mode, binary, lab.Options{Backends: 2})
			other := l.Join(t, "other", lab.OnLAN(50), 1)
			keys := fmt.Sprintf("mode: %s, maxConnectionsPerSource: %d", mode, limit)
			start(t, l, file("", tcpAndUDP(l.VIP, keys, l.Backends...)))

			each(t, l.VIP, func(t *testing.T, network string, to netip.AddrPort) {
				conns := holdUntilRefused(t, l.Client, network, to)
				lab.Check(t, lab.Equal("connections", len(conns), limit))
				other.Dial(t, network, to)
				echoAll(t, conns)
				if network == "udp" {
					return
				}
				lab.Check(t, conns[0].Close())
				lab.Eventually(t, func() error { // its place is free again
					c, err := l.Client.TryDial(network, to, lab.Patience)
					if err != nil {
						return err
					}
					return c.Close()
				})
			})
		})
	}
}

func TestConnectionsThatBeginTogetherKeepToTheirSourcesLimit(t *testing.T) {
	t.Parallel()
	const limit, attempts = 5, 20
	for _, mode := range []model.Mode{model.FullNAT, model.DSR} {
		t.Run(string(mode), func(t *testing.T) {
			t.Parallel()
			l := lab.NewFor(t, mode, binary, lab.Options{Backends: 1})
			keys := fmt.Sprintf("mode: %s, maxConnectionsPerSource: %d", mode, limit)
			w := start(t, l, file("", vip(l.VIP, keys, l.Backends...)))

			// No handshake ends until all have begun.
			release := l.Client.Filter(t, "input", "tcp sport 7000 drop")
			var dials sync.WaitGroup
			var conns [attempts]*lab.Conn
			var errs [attempts]error
			for i := range attempts {
				dials.Go(func() { conns[i], errs[i] = l.Client.TryDial("tcp", echo(l.VIP.V4), lab.Patience) })
			}
			lab.Eventually(t, func() error { return lab.Equal("begun", vipAt(t, w, l.VIP.V4).FlowsOpened, attempts) })
			release()
			dials.Wait()

			opened := 0
			for i, err := range errs {
				if !isRefusal(err) {
					lab.Check(t, err)
					lab.Check(t, conns[i].Close())
					opened++
				}
			}
			lab.Check(t, lab.Equal("connections", opened, limit))
		})
	}
}
