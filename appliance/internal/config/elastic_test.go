package config

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/weir-lb/weir/ctrl/model"
)

const edge = `interface: eth0
dns: {servers: [192.0.2.53]}
elasticIPs:
  - {address: 192.0.2.110, floating: {target: 10.0.1.5}}
  - address: 192.0.2.111
    forwards: [{port: 2222, backends: [{address: 10.0.1.6, port: 22}]}]
    egress: {sourceCIDRs: [10.0.2.0/24], destinationCIDRs: [198.51.100.0/24]}
    firewall:
      - {action: drop, protocol: tcp, sources: [198.51.100.66/32], ports: [22, 80-90], sourcePorts: [5]}
      - {action: allow, direction: egress, destinations: [198.51.100.0/25], names: [api.example.org]}
    bandwidth: {ingress: 100M, egress: 1G, burst: 500k, ranges: [{cidr: 10.0.2.0/25, egress: 5M}]}
    flowLog: {events: [end], include: [{protocol: udp}], exclude: [{ports: [53]}], rateLimit: {recordsPerSecond: 5, burst: 6}}
`

func TestEveryKeyOfTheGatewayHasItsEffectHoweverItIsWritten(t *testing.T) {
	addr, in := netip.MustParseAddr, func(s string) []netip.Prefix { return []netip.Prefix{netip.MustParsePrefix(s)} }
	ports := func(first, last uint16) []model.PortRange { return []model.PortRange{{First: first, Last: last}} }
	shared := model.ElasticIP{
		Addr: addr("192.0.2.111"), Egress: model.Egress{On: true, Sources: in("10.0.2.0/24"),
			Destinations: in("198.51.100.0/24")},
		Forwards: []model.VIP{{
			Key: model.Key{Addr: addrPort("192.0.2.111:2222"), Protocol: model.TCP}, Mode: model.FullNAT,
			HealthCheck: model.HealthCheck{Type: model.ProbeTCP, Timing: model.DefaultTiming()},
			Backends:    []model.Backend{{Addr: addrPort("10.0.1.6:22"), Weight: 1}},
		}},
		FlowPolicy: &model.FlowPolicy{
			Name: "192.0.2.111",
			Firewall: []model.Rule{
				{Match: model.Match{Direction: model.Inbound, Protocol: 6, Sources: in("198.51.100.66/32"),
					Ports: append(ports(22, 22), ports(80, 90)...), SourcePorts: ports(5, 5)}},
				{Allow: true, Match: model.Match{Direction: model.Outbound, Destinations: in("198.51.100.0/25")},
					Names: []string{"api.example.org"}},
			},
			Bandwidth: model.Bandwidth{Limit: model.Limit{Ingress: 1e8, Egress: 1e9, Burst: 5e5},
				Ranges: []model.Limit{{CIDR: in("10.0.2.0/25")[0], Egress: 5e6}}},
			FlowLog: &model.FlowLog{End: true, Include: []model.Match{{Protocol: 17}},
				Exclude: []model.Match{{Ports: ports(53, 53)}}, PerSecond: 5, Burst: 6},
		},
	}
	want := model.Config{
		Node: model.Node{DNS: []netip.AddrPort{addrPort("192.0.2.53:53")}},
		VIPs: append(model.ElasticIP{Addr: addr("192.0.2.110"), Floating: addr("10.0.1.5")}.VIPs(), shared.VIPs()...),
	}
	for _, edits := range [][]string{
		nil,
		{"100M", "100", "1G", "1 Gbit/s", "500k", "0.5", "drop", "Drop", "tcp", "6", "66/32", "66", "api.example.org",
			"API.Example.org.", "80-90", "80 - 90", "\n", "\r\n"},
	} {
		if diff := cmp.Diff(want, mustParse(t, strings.NewReplacer(edits...).Replace(edge)).Model, addrs); diff != "" {
			t.Errorf("%q: %s", edits, diff)
		}
	}
}

func TestEachMistakeInTheGatewayGetsOneMessage(t *testing.T) {
	for _, c := range [][3]string{
		{"10.0.1.5}", "10.0.1.5}, egress: {sourceCIDRs: [10.9.0.0/24]}", "4: elasticIPs[0].floating: is one to one"},
		{"floating: {target: 10.0.1.5}", "egress: {sourceCIDRs: [10.0.2.0/24], destinationCIDRs: [198.51.100.0/24]}",
			"7: elasticIPs[1].egress.sourceCIDRs[0]: 10.0.2.0/24 already leaves from 192.0.2.110"},
		{"10.0.1.5}", "10.0.1.5}, vrrpInstance: 7", "is the id of none"},
		{"10.0.1.5", "'fd00::5'", "is not in the family"},
		{"[198.51.100.66/32]", "[]", "9: elasticIPs[1].firewall[0].sources: is empty"},
		{"[198.51.100.66/32]", "", "sources: has no value"},
		{"protocol: tcp", "protocol: icmp", "has no ports"},
		{"direction: egress, ", "", "is for direction: egress"},
		{"api.example.org", "'*.example.org'", "wildcard"},
		{"{port: 2222, backends: [{address: 10.0.1.6, port: 22}]}",
			"{portRange: 1-60000, healthCheck: {type: none}, backends: [{address: 10.0.1.6}]}",
			"egress: needs 8192 ports"},
		{"100M", "100MB", "could mean bytes"},
		{"{port: 2222, backends: [{address: 10.0.1.6, port: 22}]}",
			"{port: 22, mode: dsr, backends: [{address: 10.0.1.6}]}", "replies do not pass here"},
	} {
		_, err := parse("f", []byte(strings.Replace(edge, c[0], c[1], 1)))
		text := fmt.Sprint(err)
		if !strings.Contains(text, c[2]) || strings.Count(text, "\n") > strings.Count(c[1], "dsr") {
			t.Errorf("%q: got %v, want %q", c[1], err, c[2])
		}
	}
}
