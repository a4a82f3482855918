package fastpath

import (
	"net/netip"
	"slices"

	"github.com/weir-lb/weir/fastpath/internal/flow"
	"github.com/weir-lb/weir/fastpath/xsk"
)

// Stats is the state of a Forwarder as a whole.
type Stats struct {
	Interfaces    []InterfaceStats  `json:"interfaces"`
	Workers       []WorkerStats     `json:"workers"`
	Flows         int               `json:"flows"`
	MaxFlows      int               `json:"maxFlows"`
	FlowsEnded    map[string]uint64 `json:"flowsEnded"`    // by cause
	FragmentsLost uint64            `json:"fragmentsLost"` // held for a first fragment that never came
	NoSocket      uint64            `json:"noSocket"`      // packets that XDP dropped, because their queue had no socket
	FlowLog       FlowLogStats      `json:"flowLog"`
	Express       *ExpressStats     `json:"express,omitempty"` // nil if the lane is off
}

// InterfaceStats says how an interface is really driven.
type InterfaceStats struct {
	Name     string  `json:"name"`
	Ifindex  int     `json:"ifindex"`
	Driver   string  `json:"driver"`
	XDPMode  XDPMode `json:"xdpMode"`
	ZeroCopy bool    `json:"zeroCopy"`
	Queues   int     `json:"queues"`
	// Ports names the devices under a VLAN or a bond. The rest describes the first of them.
	Ports []string `json:"ports,omitempty"`
}

// WorkerStats counts one worker's packets. Received, Made and the answers to dropped
// packets together equal Sent, Held and Drops together.
type WorkerStats struct {
	CPU           int               `json:"cpu"`
	Received      uint64            `json:"received"`
	Sent          uint64            `json:"sent"`
	Batches       uint64            `json:"batches"`
	Resets        uint64            `json:"resets"`        // answers to dropped segments
	Unreachables  uint64            `json:"unreachables"`  // answers to dropped datagrams
	TooBigs       uint64            `json:"tooBigs"`       // answers to packets above an MTU
	TimeExceededs uint64            `json:"timeExceededs"` // answers to packets with no hop left
	Held          uint64            `json:"held"`          // fragments that came before their first
	Made          uint64            `json:"made"`          // fragments that were held, or that dividing a packet added
	Pings         uint64            `json:"pings"`         // answered
	Untracked     uint64            `json:"untracked"`     // forwarded under DSR by hash alone
	Drops         map[string]uint64 `json:"drops"`         // by reason
	Frames        xsk.Frames        `json:"frames"`
	Queues        []QueueStats      `json:"queues"`
}

// QueueStats counts the failures of one socket.
type QueueStats struct {
	Interface string `json:"interface"`
	Queue     int    `json:"queue"`
	xsk.Stats
}

// Traffic counts IP packets and their bytes, from the outside (In) and to it (Out).
type Traffic struct {
	PacketsIn   uint64 `json:"packetsIn"`
	BytesIn     uint64 `json:"bytesIn"`
	PacketsOut  uint64 `json:"packetsOut"`
	BytesOut    uint64 `json:"bytesOut"`
	FlowsOpened uint64 `json:"flowsOpened"`
	Flows       uint64 `json:"flows"` // open now, wherever they were opened
}

// ServiceStats includes the traffic of backends that have since left.
type ServiceStats struct {
	Traffic
	Drops    map[string]uint64 // by reason
	Backends map[netip.AddrPort]Traffic
}

// Interfaces returns the interfaces in the order of the Config.
func (f *Forwarder) Interfaces() []InterfaceStats {
	f.pool.mu.Lock()
	defer f.pool.mu.Unlock()
	return slices.Clone(f.pool.interfaces)
}

// InterfacesChanged is signalled when Interfaces gives another Ifindex for some interface, because that was
// made again. While an interface is missing, it keeps its last Ifindex.
func (f *Forwarder) InterfacesChanged() <-chan struct{} { return f.pool.changed }

// Stats reads the counters without disturbing the workers.
func (f *Forwarder) Stats() (s Stats, err error) {
	p := f.publisher
	s = Stats{Interfaces: f.Interfaces(), Flows: p.flows.Len(), MaxFlows: p.flows.Cap(), FlowsEnded: make(map[string]uint64), FragmentsLost: p.fragments.Lost()}
	s.FlowLog = FlowLogStats{p.log.rateLimited.Load(), p.log.overflowed.Load()}
	if s.NoSocket, err = f.maps.NoSocket(); err != nil {
		return Stats{}, err
	}
	if p.lane != nil {
		if s.Express, err = p.lane.stats(); err != nil {
			return Stats{}, err
		}
	}
	for _, c := range p.counters {
		for cause := range flow.Causes {
			s.FlowsEnded[cause.String()] += c.ended[cause].load()
		}
	}
	for id, cpu := range f.pool.cpus {
		c := p.counters[id]
		s.Workers = append(s.Workers, WorkerStats{
			CPU: cpu, Received: c.received.load(), Sent: c.sent.load(), Batches: c.batches.load(), Held: c.held.load(), Made: c.made.load(),
			Resets: c.resets.load(), Unreachables: c.unreachables.load(), TooBigs: c.tooBigs.load(), TimeExceededs: c.timeExceededs.load(),
			Pings: c.pings.load(), Untracked: c.untracked.load(), Drops: byReason(c.drops[:]),
		})
	}
	return s, f.pool.readRings(s.Workers)
}

func (p *workerPool) readRings(stats []WorkerStats) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	counted := make(map[*xsk.UMEM]bool)
	for _, s := range p.sockets {
		rings, err := s.Stats()
		if err != nil {
			return err
		}
		if s.credit != nil {
			rings.RxRingFull += s.credit.Refused()
		}
		w := &stats[s.worker]
		w.Queues = append(w.Queues, QueueStats{s.device.name, s.queue, rings})
		if umem := s.UMEM(); !counted[umem] {
			counted[umem] = true
			frames := umem.Frames()
			w.Frames.Total += frames.Total
			w.Frames.Free += frames.Free
			w.Frames.Receiving += frames.Receiving
			w.Frames.Sending += frames.Sending
		}
	}
	return nil
}

// describe publishes how the links are driven now.
func (p *workerPool) describe(w *wiring) {
	list := make([]InterfaceStats, len(w.links))
	moved := false
	for i, l := range w.links {
		list[i] = InterfaceStats{Name: p.traces[i].name, Ifindex: p.traces[i].ifindex}
		moved = moved || list[i].Ifindex != p.interfaces[i].Ifindex
		for _, port := range l.all {
			if attrs := w.ports[port].device.Attrs(); attrs.Index != list[i].Ifindex {
				list[i].Ports = append(list[i].Ports, attrs.Name)
			}
		}
		if len(l.all) > 0 {
			p.describePort(&list[i], w.ports[l.all[0]].device.Attrs().Index)
		}
	}

	p.mu.Lock()
	p.interfaces = list
	p.mu.Unlock()
	if moved {
		select {
		case p.changed <- struct{}{}:
		default:
		}
	}
}

func (p *workerPool) describePort(stats *InterfaceStats, ifindex int) {
	d := p.deviceAt(ifindex)
	if d == nil {
		return
	}
	stats.Driver, stats.XDPMode = d.driver, d.mode
	zeroCopy := 0
	for _, s := range p.sockets {
		if s.device != d {
			continue
		}
		stats.Queues++
		if s.ZeroCopy() {
			zeroCopy++
		}
	}
	stats.ZeroCopy = zeroCopy > 0 && zeroCopy >= stats.Queues-d.extra // those always copy
}

// ServiceStats is zero for a Key that is not served.
func (f *Forwarder) ServiceStats(key Key) ServiceStats { return f.publisher.serviceStats(key) }

func (p *publisher) serviceStats(key Key) ServiceStats {
	s := p.current.Load().named(key)
	if s == nil {
		return ServiceStats{}
	}
	drops := p.balance(s.account)
	stats := ServiceStats{Drops: byReason(drops[:serviceDropReasons]), Backends: make(map[netip.AddrPort]Traffic, len(s.backends))}
	total, open := s.departed, 0
	for _, b := range s.backends {
		balance, flows := p.balance(b.account), gauge(p.counters, b.account)
		stats.Backends[b.endpoint.AddrPort()] = balance.traffic(flows)
		total = total.plus(balance)
		open += flows
	}
	if s.refusals.addTo(stats.Drops); s.exit != nil {
		total = total.plus(p.balance(s.exit.account).turned())
		open += gauge(p.counters, s.exit.account)
	}
	stats.Traffic = total.traffic(open)
	return stats
}

// turned swaps the sides, since the client of a flow that leaves is inside.
func (r row) turned() row {
	r[packetsFrom], r[packetsFrom+1], r[bytesFrom], r[bytesFrom+1] = r[packetsFrom+1], r[packetsFrom], r[bytesFrom+1], r[bytesFrom]
	return r
}

func (r row) traffic(open int) Traffic {
	return Traffic{
		PacketsIn: uint64(r[packetsFrom+flow.Client]), BytesIn: uint64(r[bytesFrom+flow.Client]),
		PacketsOut: uint64(r[packetsFrom+flow.Backend]), BytesOut: uint64(r[bytesFrom+flow.Backend]),
		FlowsOpened: uint64(r[flowsOpened]), Flows: uint64(open),
	}
}

func byReason(drops []counter) map[string]uint64 {
	named := make(map[string]uint64, len(drops))
	for reason := range drops {
		named[dropReason(reason).String()] = drops[reason].load()
	}
	return named
}
