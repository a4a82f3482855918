package lab

import (
	"fmt"

	"github.com/weir-lb/weir/ctrl/model"
)

// Modes lists all five.
var Modes = []model.Mode{model.FullNAT, model.NAT, model.DSR, model.DSRIPIP, model.DSRGRE}

// Rear returns the n-th addresses of 203.0.113.0/24 and 2001:db8:3::/64, for a second network.
func Rear(n int) Addrs { return addrs("203.0.113.", "2001:db8:3::", n) }

// AddRear puts that network behind the router, which is Rear(1) on its eth2.
func (l *Lab) AddRear(t T) Switch {
	t.Helper()
	rear, port := NewSwitch(t, "rear"), Port{l.Router.Host, "eth2"}
	rear.Plug(t, port, 1)
	port.Assign(t, Rear(1))
	return rear
}

// NewFor builds a Lab whose backends are set up as a mode needs. Those of a
// tunnel are a routed hop away, from Rear(11) up, and run "weir decap".
func NewFor(t T, mode model.Mode, weir string, o Options) *Lab {
	t.Helper()
	l := New(t, Options{Queues: o.Queues, Uplink: o.Uplink})
	network, addrs, gateway := l.LAN, OnLAN, l.Router.Addrs
	if mode.Tunnels() {
		network, addrs, gateway = l.AddRear(t), Rear, Rear(1)
	} else if mode == model.NAT {
		gateway = l.Balancer.Addrs
	}
	for i := range o.Backends {
		b := Serve(t, network.NewMachine(t, fmt.Sprint("backend", i+1), addrs(11+i), 1))
		if b.RouteVia(t, gateway); mode.IsDSR() {
			b.AcceptVIP(t, l.VIP)
		}
		if mode.Tunnels() {
			b.Decap(t, weir, "--sources", l.Balancer.List(), "--vips", l.VIP.List())
		}
		l.Backends = append(l.Backends, b)
	}
	return l
}

// Decap runs "weir decap" with no more than the capabilities that it is documented to need.
func (h *Host) Decap(t T, weir string, flags ...string) *Process {
	t.Helper()
	p := h.Start(t, "setpriv", append([]string{"--bounding-set=-all,+bpf,+net_admin", weir, "decap"}, flags...)...)
	Eventually(t, func() error { return Contains(p.Output(), "ending tunnels") })
	return p
}
