// Package lab builds hosts, links and routers in private network namespaces,
// and runs Weir and its peers in them. It needs root. It drives Weir only as a
// program, and knows nothing of Kubernetes or BGP routers.
//
// Nothing in a lab touches the machine's own network, and nothing outlives the
// process, even if that is killed: namespaces have no names, and children die
// with their parent.
package lab

import (
	"cmp"
	"fmt"
)

// A Lab is the usual network:
//
//	client --- router --- LAN --- balancer
//	                       |
//	                    backends
type Lab struct {
	LAN      Switch
	Router   Machine // OnLAN(1), and Outside(1) on eth1
	Balancer Machine // OnLAN(2)
	Client   Machine // Outside(2)
	Backends []*Backend
	VIP      Addrs // on the LAN, and nobody's
}

// Options shapes a Lab.
type Options struct {
	Backends int // from OnLAN(11) up
	Queues   int // of the balancer; one by default
	// Uplink, unless nil, gives the balancer its eth0, and connects that to the LAN's bridge0.
	Uplink func(balancer *Host, lan Switch)
}

// New builds a Lab, with its backends serving. It does not start Weir.
func New(t T, o Options) *Lab {
	t.Helper()
	l := &Lab{LAN: NewSwitch(t, "lan"), VIP: OnLAN(100)}
	l.Router = l.LAN.NewMachine(t, "router", OnLAN(1), 1)
	l.Router.Forward(t)
	l.Balancer = Machine{NewHost(t, "balancer"), OnLAN(2)}
	uplink := Port{l.Balancer.Host, "eth0"}
	if o.Uplink != nil {
		o.Uplink(l.Balancer.Host, l.LAN)
	} else {
		l.LAN.Plug(t, uplink, cmp.Or(o.Queues, 1))
	}
	uplink.Assign(t, l.Balancer.Addrs)
	l.Balancer.RouteVia(t, l.Router.Addrs)

	l.Client = Machine{NewHost(t, "client"), Outside(2)}
	inner, outer := Port{l.Router.Host, "eth1"}, Port{l.Client.Host, "eth0"}
	Connect(t, inner, outer, 1)
	inner.Assign(t, Outside(1))
	outer.Assign(t, l.Client.Addrs)
	l.Client.RouteVia(t, Outside(1))

	for i := range o.Backends {
		l.Backends = append(l.Backends, Serve(t, l.Join(t, fmt.Sprint("backend", i+1), OnLAN(11+i), 1)))
	}
	// A link may take a second to be seen as up, and IPv6 waits for that.
	for _, addr := range l.Balancer.Both() {
		Eventually(t, func() error { return l.Client.Ping(t, addr) })
	}
	return l
}

// Join adds a machine to the LAN, with its default routes through the router.
func (l *Lab) Join(t T, name string, a Addrs, queues int) Machine {
	t.Helper()
	m := l.LAN.NewMachine(t, name, a, queues)
	m.RouteVia(t, l.Router.Addrs)
	return m
}

// AddRear puts the Rear network behind the router, which is Rear(1) on its eth2.
func (l *Lab) AddRear(t T) Switch {
	t.Helper()
	rear := NewSwitch(t, "rear")
	port := Port{l.Router.Host, "eth2"}
	rear.Plug(t, port, 1)
	port.Assign(t, Rear(1))
	return rear
}

// AddInside puts the Rear network behind machines, on their eth1 and with the host numbers that they have on the LAN.
// It returns so many backends there, from Rear(11) up, which route through gateway. Nobody else has a route to them.
func AddInside(t T, gateway Addrs, hosts int, machines ...Machine) (inside []*Backend) {
	t.Helper()
	rear := NewSwitch(t, "inside")
	for _, m := range machines {
		port := Port{m.Host, "eth1"}
		rear.Plug(t, port, 1)
		port.Assign(t, Rear(int(m.V4.As4()[3])))
	}
	for i := range hosts {
		inside = append(inside, Serve(t, rear.NewMachine(t, fmt.Sprint("inside", i+1), Rear(11+i), 1)))
		inside[i].RouteVia(t, gateway)
	}
	return inside
}
