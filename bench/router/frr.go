package router

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"

	"github.com/weir-lb/weir/bench/lab"
)

//go:embed frr.conf
var frrConfig string

type frr struct {
	lab.Machine
	dir string
}

func startFRR(t lab.T, m lab.Machine, o Options) (*lab.Process, daemon) {
	t.Helper()
	f := frr{m, lab.TempDir(t)}
	lab.Check(t, os.Chmod(f.dir, 0o777)) // its daemons give up root
	// That would also cut them loose from their parent's death, so they get a process namespace.
	p := m.Start(t, "unshare", "--mount", "--pid", "--fork", "--kill-child", "sh", "-ec", fmt.Sprintf(`
		mount -t tmpfs tmpfs /run
		mount -t tmpfs tmpfs /var/tmp
		run() {
			/usr/lib/frr/$1 -f /dev/null -i %[1]s/$1.pid -z %[1]s/zserv --vty_socket %[1]s -P 0 --log stdout $2 &
			until [ -S %[1]s/$1.vty ]; do sleep 0.02; done
		}
		run zebra
		run bfdd --bfdctl=%[1]s/bfdctl
		run bgpd
		echo running
		wait`, f.dir))
	p.Quiet()
	lab.Eventually(t, func() error { return lab.Contains(p.Output(), "running") })

	config := o.common(frrConfig)
	more := ""
	if o.Password != "" {
		more += " neighbor weir password " + o.Password + "\n"
	}
	if o.Multihop {
		more += " neighbor weir ebgp-multihop 5\n"
	}
	if !o.NoBFD {
		more += " neighbor weir bfd profile weir\n"
	}
	if o.IPv4Only {
		config = strings.Replace(config, "  neighbor weir activate\n", "", 1)
	}
	for _, prefix := range o.Announce {
		config += "router bgp 65000\n no bgp network import-check\n"
		config += fmt.Sprintf(" address-family %s unicast\n  network %s\n", familyOf(prefix), prefix)
		config += " exit-address-family\nexit\n"
	}
	config = strings.Replace(config, " neighbor weir bfd profile weir\n", more, 1)
	f.vtysh(t, "-f", lab.WriteFile(t, filepath.Join(f.dir, "frr.conf"), config))
	return p, f
}

func (f frr) vtysh(t lab.T, args ...string) []byte {
	t.Helper()
	command := []string{"VTYSH_HISTFILE=/dev/null", "vtysh", "--vty_socket", f.dir}
	return []byte(f.Run(t, "env", append(command, args...)...))
}

type frrText struct {
	String string
}

type frrPath struct {
	ASPath                                       frrText
	Community, LargeCommunity, ExtendedCommunity frrText
	LocPrf                                       int
	NextHops                                     []struct{ IP string }
	Sourced                                      bool
}

// frrNames turns the names of well-known communities into numbers.
var frrNames = strings.NewReplacer(
	"graceful-shutdown", "65535:0",
	"blackhole", "65535:666",
	"no-export", "65535:65281",
	"no-advertise", "65535:65282",
)

func (f frr) routes(t lab.T) (routes []Route) {
	t.Helper()
	for _, family := range []string{"ipv4", "ipv6"} {
		var table struct{ Routes map[string][]frrPath }
		lab.Check(t, json.Unmarshal(f.vtysh(t, "-c", "show bgp "+family+" unicast json detail"), &table))
		for prefix, paths := range table.Routes {
			for _, p := range paths {
				if len(p.NextHops) == 0 || p.Sourced {
					continue
				}
				r := Route{
					Prefix:      prefix,
					NextHop:     p.NextHops[0].IP,
					Path:        strings.TrimPrefix(p.ASPath.String, "Local"),
					Communities: strings.Fields(frrNames.Replace(p.Community.String) + " " + p.LargeCommunity.String),
					LocalPref:   p.LocPrf,
				}
				if p.ExtendedCommunity.String != "" {
					r.Communities = append(r.Communities, "extended")
				}
				routes = append(routes, r)
			}
		}
	}
	return routes
}

func (f frr) session(t lab.T, neighbour netip.Addr) string {
	t.Helper()
	var all map[string]struct {
		BGPState               string
		ConnectionsEstablished int
	}
	lab.Check(t, json.Unmarshal(f.vtysh(t, "-c", "show bgp neighbors json"), &all))
	if n := all[neighbour.String()]; n.BGPState == "Established" {
		return fmt.Sprint(n.ConnectionsEstablished)
	}
	return ""
}
