package router

import (
	"fmt"
	"net/netip"
	"path/filepath"
	"strings"

	"github.com/weir-lb/weir/bench/lab"
)

// A Speaker is BIRD in an appliance's place, as a peer to measure Weir's BGP against.
type Speaker struct {
	bird
	config string
}

// StartSpeaker has m speak to the lab's router, with BFD at 100 ms times three.
func StartSpeaker(t lab.T, m lab.Machine) Speaker {
	t.Helper()
	dir := lab.TempDir(t)
	s := Speaker{bird{m, filepath.Join(dir, "control")}, filepath.Join(dir, "bird.conf")}
	s.write(t, nil)
	s.start(t, s.config)
	return s
}

func (s Speaker) write(t lab.T, addrs []netip.Addr) {
	var routes strings.Builder
	for _, addr := range addrs {
		fmt.Fprintf(&routes, "route %s/32 blackhole;\n", addr)
	}
	lab.WriteFile(t, s.config, `log stderr all;
		protocol device {}
		protocol bfd { interface "*" { interval 100 ms; multiplier 3; }; }
		protocol bgp {
			local as 65001; neighbor 192.0.2.1 as 65000; bfd;
			connect delay time 1; connect retry time 2; error wait time 1, 1;
			ipv4 { import none; export all; };
		}
		protocol static { ipv4; `+routes.String()+"}\n")
}

// Announce replaces its IPv4 routes.
func (s Speaker) Announce(t lab.T, addrs []netip.Addr) {
	t.Helper()
	s.write(t, addrs)
	s.Run(t, "birdc", "-s", s.socket, "configure")
}
