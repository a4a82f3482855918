package fastpath

import (
	"fmt"
	"slices"

	"github.com/safchain/ethtool"
	"golang.org/x/sys/unix"

	"github.com/weir-lb/weir/fastpath/xsk"
)

// MaxCPU is the highest CPU to which a worker can be pinned.
const MaxCPU = 1023

// A plan is the sockets that the interfaces need just now. Its lists are by port.
type plan struct {
	*wiring
	devices []*device
	queues  []int
	duplex  []int // those of them on which a socket can also send
	sockets xsk.Config
}

// survey makes a plan, and attaches to the ports that are new.
func (c *crew) survey() (*plan, error) {
	wiring, err := readWiring(c.config.Interfaces, c.links)
	if err != nil {
		return nil, err
	}
	// Binding a zero-copy socket restarts its queue, and XDP would have to copy all that it sends from one.
	p := &plan{wiring: wiring, sockets: xsk.Config{BusyPoll: c.config.BusyPoll, Copy: c.lane != nil || c.config.NoZeroCopy}}
	for _, l := range p.links {
		attrs := l.device.Attrs()
		if err := checkMTU(attrs.Name, attrs.MTU); err != nil {
			return nil, err
		}
		p.sockets.FrameLen = max(p.sockets.FrameLen, attrs.MTU+frameOverhead)
	}

	tool, err := ethtool.NewEthtool()
	if err != nil {
		return nil, fmt.Errorf("ask about the interfaces: %w", err)
	}
	defer tool.Close()
	if c.attached == nil { // so that taking over from a pinned program loses no packet
		if err := c.lane.setWiring(wiring); err != nil {
			return nil, err
		}
	}
	for i := range p.ports {
		port := &p.ports[i]
		if err := checkTags(tool, port); err != nil {
			return nil, err
		}
		d, err := c.device(tool, port)
		if err != nil {
			return nil, err
		}
		queues, sending, err := countQueues(tool, port.device.Attrs())
		if err != nil {
			return nil, err
		}
		duplex := max(min(queues, sending-d.extra), 1)
		if p.duplex = append(p.duplex, duplex); duplex < len(c.cpus) {
			return nil, tooFewQueues(d.name, duplex, len(c.cpus))
		}
		if features, known := findNetdev().features(d.ifindex); d.driver == "veth" || known && features&xdpZeroCopy == 0 {
			p.sockets.Copy = true
		}
		port.unfinished, port.generic = d.virtual(), d.mode == XDPGeneric
		p.devices, p.queues, p.sockets.Copy = append(p.devices, d), append(p.queues, queues), p.sockets.Copy || port.generic
	}
	err = c.lane.setWiring(wiring)
	c.lane.warn(c.config.Log)
	return p, err
}

// A flaw is an error that a command mends.
type flaw struct{ device, problem, command string }

func (f flaw) Error() string { return f.device + ": " + f.problem + ": " + f.command }

func tooFewQueues(name string, queues, workers int) flaw {
	command := "ethtool -L %s combined %d"
	if tool, err := ethtool.NewEthtool(); err == nil {
		if channels, err := tool.GetChannels(name); err == nil && channels.MaxCombined == 0 {
			command = "ethtool -L %s rx %d tx %[2]d"
		}
		tool.Close()
	}
	return flaw{name, fmt.Sprintf("has %d queues, and each of the %d workers needs one; add more", queues, workers), fmt.Sprintf(command, name, workers)}
}

func checkMTU(name string, mtu int) error {
	if mtu > MaxMTU {
		return flaw{name, fmt.Sprintf("MTU %d is above the limit of %d; lower it", mtu, MaxMTU), "ip link set " + name + " mtu 9000"}
	}
	if most := xsk.MaxFrameLen - frameOverhead; mtu > most && !xsk.HasChains() {
		return flaw{name, fmt.Sprintf("MTU %d needs multi-buffer AF_XDP, which came with Linux 6.6; upgrade, or lower it to %d or less", mtu, most), "ip link set " + name + " mtu 1500"}
	}
	return nil
}

func checkTags(tool *ethtool.Ethtool, p *port) error {
	if !slices.ContainsFunc(p.tenants, func(t tenant) bool { return t.vlan != 0 }) {
		return nil
	}
	name := p.device.Attrs().Name
	if features, _ := tool.Features(name); features["rx-vlan-hw-parse"] { // a device that lists none has none
		return flaw{name, "removes VLAN tags before XDP sees them; stop that", "ethtool -K " + name + " rxvlan off"}
	}
	return nil
}

// placeWorkers returns the CPU of each worker.
func (p *plan) placeWorkers(c Config) ([]int, error) {
	queues := slices.Min(p.duplex)
	if name := p.devices[slices.Index(p.duplex, queues)].name; len(c.CPUs) > queues {
		c.Log.Warn("more CPUs than queues: each worker needs a queue on every interface", "interface", name, "queues", queues,
			"unused", c.CPUs[queues:], "mend", tooFewQueues(name, queues, len(c.CPUs)).command)
	}
	if len(c.CPUs) > 0 {
		return c.CPUs[:min(len(c.CPUs), queues)], nil
	}

	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return nil, fmt.Errorf("list CPUs: %w", err)
	}
	// From the top, which leaves CPU 0 and its housekeeping alone if there are enough.
	var cpus []int
	for len(cpus) < queues {
		for cpu := MaxCPU; cpu >= 0 && len(cpus) < queues; cpu-- {
			if allowed.IsSet(cpu) {
				cpus = append(cpus, cpu)
			}
		}
	}
	return cpus, nil
}

func (p *plan) describe(names []string, w *worker) (list []InterfaceStats) {
	for i, l := range p.links {
		first, ifindex := l.all[0], l.device.Attrs().Index
		d := p.devices[first]
		s := InterfaceStats{Name: names[i], Ifindex: ifindex, Driver: d.driver, XDPMode: d.mode, ZeroCopy: w.out[first].ZeroCopy(), Queues: d.queues}
		for _, port := range l.all {
			if d.ifindex != ifindex {
				s.Ports = append(s.Ports, p.devices[port].name)
			}
		}
		list = append(list, s)
	}
	return list
}
