package e2e

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/weir-lb/weir/bench/lab"
	"github.com/weir-lb/weir/ctrl"
	"github.com/weir-lb/weir/ctrl/model"
)

// vipAt returns the status of the first VIP on an address.
func vipAt(t *testing.T, w *lab.Weir, addr netip.Addr) ctrl.VIPStatus {
	t.Helper()
	vips := w.VIPs(t)
	return vips[slices.IndexFunc(vips, func(v ctrl.VIPStatus) bool { return v.Address == addr })]
}

func awaitOpenFlows(t *testing.T, w *lab.Weir, addr netip.Addr, n int) {
	t.Helper()
	lab.Eventually(t, func() error { return lab.Equal(fmt.Sprint("flows to ", addr), int(vipAt(t, w, addr).Flows), n) })
}

// dialMany opens n connections, which stay open until the end.
func dialMany(t *testing.T, from lab.Machine, network string, to netip.AddrPort, n int) (conns []*lab.Conn) {
	t.Helper()
	for range n {
		conns = append(conns, from.Dial(t, network, to))
	}
	return conns
}

func echoAll(t *testing.T, conns []*lab.Conn) {
	t.Helper()
	for _, c := range conns {
		c.Echo(t, 100)
	}
}

// An ackFlood sends pairs of bare ACKs, each from a tuple of its own.
type ackFlood struct {
	*injector
	to   netip.AddrPort
	sent int
}

// send has the second ACK of each pair acknowledge so much more. It goes no faster than Weir takes the packets.
func (f *ackFlood) send(tuples int, advance uint32) {
	f.t.Helper()
	const burst = 250
	for range tuples / burst {
		want := vipAt(f.t, f.weir, f.to.Addr()).PacketsIn + 2*burst
		for range burst {
			f.sent++
			source := netip.AddrFrom4([4]byte{198, 18, byte(f.sent >> 8), byte(f.sent)})
			from := netip.AddrPortFrom(source, uint16(1024+f.sent>>16))
			queue := f.queues[f.sent%len(f.queues)]
			lab.Inject(f.t, queue, f.BareACK(f.t, from, f.to, 1000), f.BareACK(f.t, from, f.to, 1000+advance))
		}
		lab.Eventually(f.t, func() error {
			return lab.Equal("the burst is forwarded", vipAt(f.t, f.weir, f.to.Addr()).PacketsIn >= want, true)
		})
	}
}

func TestBareACKsAtADSRVIPDenyNoOtherVIP(t *testing.T) {
	t.Parallel()
	const maxFlows, tuples, eachTime = 2000, 8000, 150
	l := lab.NewFor(t, model.DSR, binary, lab.Options{Backends: 3, Queues: 2})
	flooded, nat, dsr := l.VIP, lab.OnLAN(101), lab.OnLAN(102)
	for _, b := range l.Backends {
		b.AcceptVIP(t, dsr)
	}
	w := start(t, l, file(fmt.Sprintf("maxFlows: %d\npersist: true\nbpfDir: %s", maxFlows, l.Balancer.BPFDir(t)),
		vip(flooded, "mode: dsr", l.Backends...),
		vip(nat, "", l.Backends...),
		vip(dsr, "mode: dsr", l.Backends...)))
	drain := func(b *lab.Backend) {
		w.Run(t, "drain", b.V4.String())
		lab.Eventually(t, func() error {
			state := vipAt(t, w, dsr.V4).Backends[slices.Index(l.Backends, b)].State
			return lab.Equal(b.Name, state, ctrl.BackendDrained)
		})
	}

	t.Log("Only their flows lead these connections to a drained backend.")
	conns := slices.Concat(dialMany(t, l.Client, "tcp", echo(flooded.V4), 30), dialMany(t, l.Client, "tcp", echo(dsr.V4), 30))
	drain(l.Backends[0])

	othersWork := func() {
		t.Helper()
		for _, addr := range []netip.Addr{nat.V4, dsr.V4} {
			before := int(vipAt(t, w, addr).Flows)
			conns = append(conns, dialMany(t, l.Client, "tcp", echo(addr), eachTime)...)
			awaitOpenFlows(t, w, addr, before+eachTime) // so under DSR too, each has a slot
		}
		echoAll(t, conns)
	}
	established := func() int {
		return strings.Count(w.Run(t, "flows", "--vip", flooded.V4.String(), "--limit", fmt.Sprint(maxFlows)), "established")
	}
	flood := ackFlood{injector: newInjector(t, l, w), to: echo(flooded.V4)}

	t.Log("Identical pairs establish nothing.")
	flood.send(tuples, 0)
	lab.Check(t, lab.Equal("established", established(), 30))
	othersWork()

	t.Log("Pairs whose numbers advance take all that they may, and give way.")
	flood.send(tuples, 1)
	lab.Check(t, lab.Equal("the flood has most slots", established() > maxFlows/2, true))
	othersWork()

	t.Log("They outlast a restart, and still give way.")
	w.Kill()
	w.Start(t).AwaitBackend(t, l.Backends[2].Machine, ctrl.Healthy)
	lab.Check(t, lab.Equal("the flood still has many slots", established() > maxFlows/3, true))
	othersWork()
	flood.send(tuples, 1)
	echoAll(t, conns)
}
