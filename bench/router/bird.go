package router

import (
	_ "embed"
	"fmt"
	"net/netip"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/weir-lb/weir/bench/lab"
)

//go:embed bird.conf
var birdConfig string

type bird struct {
	lab.Machine
	socket string
}

func startBIRD(t lab.T, m lab.Machine, o Options) (*lab.Process, daemon) {
	t.Helper()
	config := "log stderr all;\n" + o.common(birdConfig)
	more := ""
	if o.Password != "" {
		more += fmt.Sprintf("password %q;", o.Password)
	}
	if o.Multihop {
		more += "multihop 5;"
	}
	if o.PeerASN == 65000 {
		more += "direct;"
	}
	if !o.NoBFD {
		more += "bfd;"
	}
	if o.IPv4Only {
		config = strings.Replace(config, "ipv6 { import filter from_weir; export none; };", "", 1)
	}
	for _, prefix := range o.Announce {
		config = strings.ReplaceAll(config, "export none", "export where source = RTS_STATIC")
		config += fmt.Sprintf("protocol static { %s; route %s blackhole; }\n", familyOf(prefix), prefix)
	}
	config = strings.Replace(config, "  bfd;", more, 1)
	dir := lab.TempDir(t)
	b := bird{m, filepath.Join(dir, "control")}
	return b.start(t, lab.WriteFile(t, filepath.Join(dir, "bird.conf"), config)), b
}

func (b bird) start(t lab.T, config string) *lab.Process {
	t.Helper()
	p := b.Start(t, "bird", "-f", "-s", b.socket, "-c", config)
	lab.Eventually(t, func() error { return lab.Contains(p.Output(), "Started") })
	return p
}

var (
	birdPath      = regexp.MustCompile(`^(\S*) +(?:unicast|unreachable|blackhole) \[(\S+)`)
	birdCommunity = strings.NewReplacer(", ", ":", ",", ":", "(", "", ")", "")
)

func (b bird) routes(t lab.T) (routes []Route) {
	t.Helper()
	prefix := ""
	for line := range strings.Lines(b.Run(t, "birdc", "-s", b.socket, "show route all where source = RTS_BGP")) {
		if path := birdPath.FindStringSubmatch(line); path != nil {
			if path[1] != "" {
				prefix = path[1]
			}
			routes = append(routes, Route{Prefix: prefix})
		}
		key, value, _ := strings.Cut(strings.TrimSpace(line), ": ")
		last := len(routes) - 1
		switch key {
		case "BGP.next_hop":
			routes[last].NextHop = value
		case "BGP.as_path":
			routes[last].Path = value
		case "BGP.local_pref":
			routes[last].LocalPref, _ = strconv.Atoi(value)
		case "BGP.community", "BGP.large_community":
			routes[last].Communities = append(routes[last].Communities, strings.Fields(birdCommunity.Replace(value))...)
		case "BGP.ext_community":
			routes[last].Communities = append(routes[last].Communities, "extended")
		}
	}
	return routes
}

// session is the port from which the neighbour has connected. BIRD's own timestamps wobble.
func (b bird) session(t lab.T, neighbour netip.Addr) string {
	t.Helper()
	address := regexp.QuoteMeta(neighbour.String())
	up := regexp.MustCompile(`BGP state: +Established\n +Neighbor address: ` + address + `\n`)
	protocols := b.Run(t, "birdc", "-s", b.socket, "show protocols all")
	if !up.MatchString(protocols) {
		return ""
	}
	sockets := b.Run(t, "ss", "-Htn", "state", "established", "sport", "179", "dst", "["+neighbour.String()+"]")
	fields := strings.Fields(sockets)
	return strings.Join(fields[min(2, len(fields)):], " ")
}
