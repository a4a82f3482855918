package config

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/weir-lb/weir/ctrl/model"
)

const speaking = `interface: eth0
bgp:
  enabled: true
  asn: 4200000001
  routerId: 10.0.0.2
  ipv4NextHop: 192.0.2.2
  ipv6NextHop: 2001:db8::2
  communities: ["65001:100"]
  localPref: 200
  drainDelay: 9s
  aggregates: [{prefix: 203.0.113.0/24, suppressSpecifics: true, communities: ["1:2:3"], peers: [192.0.2.1]}]
  peers:
    - {address: 192.0.2.1, asn: 65000, password: hunter2, nodes: [lb-1]}
    - address: 192.0.2.1
      asn: 65002
      localASN: 65003
      sourceAddress: 192.0.2.9
      multihop: 3
      holdTime: 9s
      keepaliveTime: 2s
      gracefulRestart: {enabled: true, restartTime: 60}
      bfd: true
      bfdTimers: {transmitInterval: 50ms, receiveInterval: 60ms, multiplier: 4}
      prepend: 2
      import: [10.244.0.0/16]
      nodes: [lb-2]
vips:
  - {address: 203.0.113.10, port: 80, backends: [{address: 192.0.2.11}], bgpCommunities: [no-export], bgpPeers: [192.0.2.1], bgpMinHealthyBackends: 2}
`

func TestEveryKeyOfBGPHasItsEffect(t *testing.T) {
	addr, f := netip.MustParseAddr, mustParse(t, speaking)
	tor := addr("192.0.2.1")
	want := model.Config{
		BGP: model.BGP{
			ASN: 4200000001, RouterID: addr("10.0.0.2"), IPv4NextHop: addr("192.0.2.2"),
			IPv6NextHop: addr("2001:db8::2"),
			Communities: []model.Community{{ASN: 65001, Value: 100}}, LocalPref: 200, DrainDelay: 9 * time.Second,
			Aggregates: []model.Aggregate{{
				Prefix: netip.MustParsePrefix("203.0.113.0/24"), SuppressSpecifics: true,
				Communities: []model.Community{{Large: true, ASN: 1, Function: 2, Value: 3}},
				Peers:       []netip.Addr{tor},
			}},
		},
		Peers: []model.Peer{
			{Session: model.Session{Addr: tor, ASN: 65000, Password: "hunter2", HoldTime: 90 * time.Second}},
			{Prepend: 2, Import: []netip.Prefix{netip.MustParsePrefix("10.244.0.0/16")}, Session: model.Session{
				Addr: tor, ASN: 65002, LocalASN: 65003, Source: addr("192.0.2.9"), Multihop: 3,
				HoldTime: 9 * time.Second, KeepaliveTime: 2 * time.Second,
				RestartTime: time.Minute,
				BFD: model.BFD{TransmitInterval: 50 * time.Millisecond, ReceiveInterval: 60 * time.Millisecond,
					Multiplier: 4},
			}},
		},
		VIPs: []model.VIP{f.Model.VIPs[0]},
	}
	want.VIPs[0].Route = model.RouteOptions{Communities: []model.Community{{ASN: 65535, Value: 65281}},
		Peers: []netip.Addr{tor}, MinHealthy: 2}
	if diff := cmp.Diff(want, f.Model, addrs); diff != "" {
		t.Fatal(diff)
	}
	encoded, _ := json.Marshal(f.Model)
	if strings.Contains(fmt.Sprintf("%s %v %#v", encoded, f.Model, f.Model), "hunter2") {
		t.Error("the password can be printed")
	}
	if err := f.specialise("LB-2"); err != nil || len(f.Model.Peers) != 1 || f.Model.Peers[0].ASN != 65002 {
		t.Errorf("lb-2 has %v: %v", f.Model.Peers, err)
	}
	if off := mustParse(t, strings.Replace(speaking, "enabled: true", "enabled: false", 1)).Model; off.BGP.ASN != 0 ||
		off.Peers != nil {
		t.Error("it cannot be turned off")
	}
}

func TestSpellingsOfBGP(t *testing.T) {
	text := strings.NewReplacer("65000", "AS65000", "4200000001", "' 4200000001'", `"65001:100"`, "'(65001, 100)'",
		"1:2:3", "large:1:2:3",
		"no-export", "NO_EXPORT", "restartTime: 60", "restartTime: 1m", "holdTime: 9s", "holdTime: 9", "hunter2",
		"' hunter2 '", "routerId", "routerID").Replace(speaking)
	if diff := cmp.Diff(mustParse(t, speaking), mustParse(t, text), addrs); diff != "" {
		t.Fatal(diff)
	}
}

func TestEachMistakeInBGPGetsOneMessage(t *testing.T) {
	for _, c := range [][3]string{
		{"  asn: 4200000001\n", "", "2: bgp.asn: is required"},
		{"4200000001", "4294967296", "is not an AS number"},
		{"4200000001", "65001.0", "without a dot"},
		{"4200000001", "23456", "only stands in"},
		{"10.0.0.2", "'::1'", "5: bgp.routerId:"},
		{"2001:db8::2", "192.0.2.2", "7: bgp.ipv6NextHop: 192.0.2.2 is not an IPv6 address"},
		{"65001:100", "70000:1", "8: bgp.communities[0]: \"70000:1\" is not a community: two numbers up to 65535"},
		{"203.0.113.0/24", "0.0.0.0/0", "11: bgp.aggregates[0].prefix:"},
		{"asn: 65000, ", "", "13: bgp.peers[0].asn: is required"},
		{"[lb-2]", "[LB-1]", "14: bgp.peers[1].address: 192.0.2.1 is listed twice"},
		{"65003\n      sourceAddress: 192.0.2.9\n      multihop: 3", "65002",
			"prepend: would make a peer in our own AS refuse"},
		{"asn: 65000, ", "asn: 4200000001, multihop: 2, ", "13: bgp.peers[0].multihop: is for external peers"},
		{"multihop: 3", "multihop: 1", "18: bgp.peers[1].multihop: 1 is outside 2-255"},
		{"192.0.2.9", "2001:db8::9", "is not in the family of the peer"},
		{"keepaliveTime: 2s", "keepaliveTime: 8s", "20: bgp.peers[1].keepaliveTime: 8s is outside"},
		{"holdTime: 9s", "holdTime: 9500ms", "is not a multiple of 1s"},
		{"restartTime: 60", "restartTime: 4096", "21: bgp.peers[1].gracefulRestart.restartTime:"},
		{"bfd: true", "bfd: false", "23: bgp.peers[1].bfdTimers: has no effect"},
		{"50ms", "5ms", "bfdTimers.transmitInterval: 5ms is outside"},
		{"Backends: 2", "Backends: 2, bgpKeepAnnouncing: true", "28: vips[0].bgpMinHealthyBackends: has no effect"},
		{speaking[len("interface: eth0\n"):max(strings.Index(speaking, "vips:"), 0)], "",
			"bgp: is required, since vips[0]"},

		{"hunter2", "hunter2, passwordFile: /x", "cannot stand beside password"},
		{"hunter2", strings.Repeat("hunter2", 12), "longer than TCP MD5 allows"},
		{"hunter2", `"hunter2\nb"`, "several lines"},
		{"hunter2", "a,hunter2", "quote the password"},
		{"hunter2", "[hunter2]", "quote it"},
		{"hunter2", "!hunter2 ", "quote it"},
		{"hunter2", "*hunter2", "quote a value that starts with *"},
		{"hunter2", "&hunter2 ", "password: is empty"},
	} {
		t.Run(c[2], func(t *testing.T) {
			_, err := parse("weir.yaml", []byte(strings.Replace(speaking, c[0], c[1], 1)))
			message := fmt.Sprint(err)
			if !strings.Contains(message, c[2]) || strings.Contains(message, "\n") ||
				strings.Contains(message, "hunter2") {
				t.Fatalf("got:\n%s\nwant one line with:\n%s", message, c[2])
			}
		})
	}
}
