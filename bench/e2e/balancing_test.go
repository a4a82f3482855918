package e2e

import (
	"errors"
	"fmt"
	"net/netip"
	"syscall"
	"testing"

	"github.com/weir-lb/weir/bench/lab"
	"github.com/weir-lb/weir/ctrl/model"
)

func TestAnExactPortWinsInsideARange(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Options{Backends: 3})
	start(t, l, file("", `
- {address: 192.0.2.100, portRange: 6000-8080, healthCheck: {port: 7000}, backends: [{address: 192.0.2.11}]}
- {address: 192.0.2.100, port: 6500, portEnd: 6600, backends: [{address: 192.0.2.12, port: 7000}]}
- {address: 192.0.2.100, port: 6550, backends: [{address: 192.0.2.13, port: 7000}]}
- {address: 192.0.2.2, portRange: 6990-7010, backends: [{address: 192.0.2.12, port: 7000}]}`))

	for port, want := range map[uint16]string{7000: "backend1", 6500: "backend2", 6600: "backend2", 6550: "backend3"} {
		lab.Check(t, lab.Equal(fmt.Sprint("the backend of port ", port),
			l.Client.Dial(t, "tcp", netip.AddrPortFrom(l.VIP.V4, port)).Backend, want))
	}
	status, _ := get(t, l.Client, "http://192.0.2.100:8080/")
	lab.Check(t, lab.Equal("the status from the range's last port", status, 200))
	_, err := l.Client.TryDial("tcp", netip.AddrPortFrom(l.VIP.V4, 8081), lab.Patience)
	contains(t, fmt.Sprint(err), "refused")

	// On the host's own address, the range takes its ports and no others.
	lab.Check(t, lab.Equal("backend",
		l.Client.Dial(t, "tcp", netip.AddrPortFrom(l.Balancer.V4, 7010)).Backend, "backend2"))
	status, _ = get(t, l.Client, "http://192.0.2.2:9871/healthz")
	lab.Check(t, lab.Equal("the host's own status", status, 200))
}

func TestLeastConnectionsFillsTheEmptiestBackend(t *testing.T) {
	t.Parallel()
	eachMode(t, lab.Options{Backends: 2, Queues: 3}, func(t *testing.T, l *lab.Lab, _ model.Mode, key string) {
		keys := key + ", algorithm: leastConnections, healthCheck: {type: none}"
		shares := make(map[string]int)
		w := start(t, l, file("", vip(l.VIP, keys, l.Backends[0])))
		for i := range 30 {
			if i == 10 {
				lab.Check(t, w.Reload(t, file("", vip(l.VIP, keys, l.Backends...))))
			}
			shares[l.Client.Dial(t, "tcp", echo(l.VIP.V6)).Backend]++
			if i == 19 || i == 29 {
				lab.Check(t, lab.Equal("the newcomer's connections", shares["backend2"], shares["backend1"]))
			}
		}
	})
}

func TestConnectionsPastTheLimitAreRefusedUntilOneEnds(t *testing.T) {
	t.Parallel()
	eachMode(t, lab.Options{Backends: 1, Queues: 3}, func(t *testing.T, l *lab.Lab, _ model.Mode, key string) {
		w := start(t, l, file("", vip(l.VIP, key+", maxConnections: 3", l.Backends...)))
		to := echo(l.VIP.V4)
		var conns []*lab.Conn
		for i := range 3 {
			conns = append(conns, l.Client.Dial(t, "tcp", to))
			conns[i].Echo(t, 1)
		}
		if _, err := l.Client.TryDial("tcp", to, lab.Patience); !errors.Is(err, syscall.ECONNREFUSED) {
			t.Fatalf("a fourth connection got %v", err)
		}
		awaitDrops(t, w, "connection_limit", 1)
		conns[1].Echo(t, 100_000)

		lab.Check(t, conns[0].Close())
		lab.Eventually(t, func() error {
			c, err := l.Client.TryDial("tcp", to, lab.Patience)
			if err == nil {
				err = c.Close()
			}
			return err
		})
	})
}

func TestAConnectionThatHasExpiredIsReset(t *testing.T) {
	t.Parallel()
	for _, mode := range []model.Mode{model.FullNAT, model.NAT} {
		t.Run(string(mode), func(t *testing.T) {
			t.Parallel()
			l := lab.NewFor(t, mode, binary, lab.Options{Backends: 1})
			longLived := lab.OnLAN(101)
			key := "mode: " + string(mode)
			w := start(t, l,
				file("", vip(l.VIP, key+", timeouts: {idle: 1s}", l.Backends...), vip(longLived, key, l.Backends...)))
			kept := l.Client.Dial(t, "tcp", echo(longLived.V4))
			idle := []*lab.Conn{l.Client.Dial(t, "tcp", echo(l.VIP.V4)), l.Client.Dial(t, "tcp", echo(l.VIP.V6))}
			lab.Eventually(t, func() error {
				open := 0
				for _, v := range w.VIPs(t) {
					open += int(v.Backends[0].Flows)
				}
				return lab.Equal("open flows", open, 1)
			})

			for _, c := range idle {
				if err := c.TryEcho(1, lab.Patience); !errors.Is(err, syscall.ECONNRESET) {
					t.Errorf("an expired connection got %v", err)
				}
			}
			kept.Echo(t, 1)
		})
	}
}

func TestConnectionsOutlastAnEditOfTheirRange(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Options{Backends: 1})
	const entry = "- {address: 192.0.2.100, port: %s, healthCheck: {port: 7000}, backends: [{address: 192.0.2.11}]}"
	w := start(t, l, file("", fmt.Sprintf(entry, "7000-7010")))
	c := l.Client.Dial(t, "tcp", echo(l.VIP.V4))

	lab.Check(t, w.Reload(t, file("", fmt.Sprintf(entry, "6000-7020"))))
	c.Echo(t, 100)
	lab.Check(t, w.Reload(t, file("", fmt.Sprintf(entry, "7021-7030"))))
	contains(t, fmt.Sprint(c.TryEcho(1, lab.Patience)), "reset")
}

// Under DSR the backend's FIN is never seen, so a connection stays half closed until its timeout.
func TestHalfClosedFlowsHaveTheirOwnTimeout(t *testing.T) {
	t.Parallel()
	l := lab.NewFor(t, model.DSR, binary, lab.Options{Backends: 1})
	w := start(t, l, file("", vip(l.VIP, "mode: dsr, timeouts: {halfClosed: 1s}", l.Backends...)))
	open, closed := l.Client.Dial(t, "tcp", echo(l.VIP.V4)), l.Client.Dial(t, "tcp", echo(l.VIP.V4))
	open.Echo(t, 1)
	lab.Check(t, closed.Close())

	lab.Eventually(t, func() error { return lab.Equal("flows in the table", w.Status(t).Flows, 1) })
	lab.Check(t, lab.Equal("open flows", w.VIPs(t)[0].Backends[0].Flows, 1))
}
