package lab

import (
	"fmt"

	"github.com/weir-lb/weir/ctrl/model"
)

// Modes lists every forwarding mode.
var Modes = []model.Mode{model.FullNAT, model.NAT, model.DSR, model.DSRIPIP, model.DSRGRE}

// NewFor builds a Lab whose backends are set up as a mode needs. Those of a
// tunnel are a routed hop away, from Rear(11) up, and run "weir decap".
func NewFor(t T, mode model.Mode, weir string, o Options) *Lab {
	t.Helper()
	l := New(t, Options{Queues: o.Queues, Uplink: o.Uplink})
	network, addrs := l.LAN, OnLAN
	gateway := l.Router.Addrs
	if mode.Tunnels() {
		network, addrs = l.AddRear(t), Rear
		gateway = Rear(1)
	} else if mode == model.NAT {
		gateway = l.Balancer.Addrs
	}
	for i := range o.Backends {
		b := Serve(t, network.NewMachine(t, fmt.Sprint("backend", i+1), addrs(11+i), 1))
		b.RouteVia(t, gateway)
		if mode.IsDSR() {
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
