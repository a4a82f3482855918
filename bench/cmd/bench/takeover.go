package main

import (
	"fmt"
	"time"

	"github.com/weir-lb/weir/bench/lab"
)

// weirVRRP takes the priority, the VIP, the SNAT address, the port and the backend.
const weirVRRP = `interface: eth0
vrrpInstances: [{id: 7, priority: %d, advertInterval: 100ms, virtualIPAddresses: [%s], snatAddresses: [%s]}]
vips: [{address: %[2]s, port: %[4]d, protocol: udp, backends: [{address: %s}]}]`

func (b *bench) startWeirVRRP(t lab.T, l *lab.Lab, m lab.Machine, priority int) {
	config := fmt.Sprintf(weirVRRP, priority, l.VIP.V4, lab.OnLAN(98).V4, lab.EchoPort, l.Backends[0].V4)
	m.NewWeir(t, b.weir, config).Start(t)
}

const keepalivedVRRP = `vrrp_instance a {
	interface eth0
	version 3
	advert_int 0.1
	virtual_router_id 7
	priority %d
	virtual_ipaddress {
		%s
	}
}
`

func startKeepalived(t lab.T, l *lab.Lab, m lab.Machine, priority int) {
	m.Forward(t)
	m.Run(t, "nft", fmt.Sprintf(`table ip balance {
		chain prerouting { type nat hook prerouting priority dstnat; ip daddr %s dnat to %s; }
		chain postrouting { type nat hook postrouting priority srcnat; ct status dnat masquerade; }
	}`, l.VIP.V4, l.Backends[0].V4))
	m.Keepalived(t, fmt.Sprintf(keepalivedVRRP, priority, l.VIP.V4))
}

// takeover cuts the master off the switch.
// It is timed from the master's last advert, since the cut falls anywhere between two.
func (b *bench) takeover(t lab.T) {
	var (
		times  []*series
		trials []trial
	)
	for _, c := range []struct {
		name  string
		start func(t lab.T, l *lab.Lab, m lab.Machine, priority int)
	}{{"Weir", b.startWeirVRRP}, {"keepalived", startKeepalived}} {
		l := lab.New(t, lab.Options{Backends: 1})
		c.start(t, l, l.Balancer, 150)
		c.start(t, l, l.Join(t, "standby", lab.OnLAN(3), 1), 100)
		s := b.report.series("Failover at 100 ms adverts, from the last advert to an answer", c.name, "ms")
		times = append(times, s)
		trials = append(trials, func() {
			inOwnLab(t, "the takeover", func(t lab.T) { s.add(cutMaster(t, l)) })
		})
	}
	interleave(3*b.rounds, trials)
	b.report.ratio("Weir to keepalived", times[0], times[1], atMost(1))
	for _, s := range times {
		beyond := b.report.series("The same, beyond the protocol's own 360.9 ms", s.contender, "ms")
		for _, v := range s.values {
			beyond.add(v - 300 - 100*(256-100)/256.0)
		}
	}
}

// cutMaster returns the milliseconds from its last advert to the first answer through the backup.
func cutMaster(t lab.T, l *lab.Lab) float64 {
	time.Sleep(time.Second)                   // for the first to be master again
	l.Router.Sh(t, "ip neigh flush dev eth0") // keepalived may leave it wrong after a partition
	lab.Eventually(t, func() error { return l.Client.Ping(t, l.VIP.V4) })
	masterMAC := l.Balancer.Interface(t, "eth0").HardwareAddr.String()
	lab.Check(t, lab.Equal("the master", l.Router.NeighbourMAC(t, l.VIP.V4), masterMAC))
	p := startPinger(t, l.Client, l.VIP.V4)
	wire := lab.Port{Host: l.Backends[0].Host, Link: "eth0"}.Capture(t)
	defer l.LAN.Run(t, "ip", "link", "set", "dev", "balancer", "master", "bridge0")

	var last time.Time
	const protocolAt, priorityAt, vrrp = 23, 36, 112
	advert := func(frame []byte) bool { return len(frame) > priorityAt && frame[protocolAt] == vrrp }
	cut := l.LAN.Start(t, "sh", "-c", "sleep 0.25; ip link set dev balancer nomaster")
	for {
		frame := wire.Next(t, advert)
		if frame[priorityAt] != 150 {
			break
		}
		last = time.Now()
	}
	lab.Check(t, cut.Wait())
	lab.Eventually(t, func() error {
		return lab.Equal("answers have resumed", p.resumed.Load() > last.Add(300*time.Millisecond).UnixNano(), true)
	})
	return milliseconds(time.Unix(0, p.resumed.Load()).Sub(last))
}
