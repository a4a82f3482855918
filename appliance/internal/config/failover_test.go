package config

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/weir-lb/weir/ctrl/model"
)

const paired = `interface: eth0
flowSync: {peers: [192.0.2.3, "[2001:db8::3]:7"], port: 9000, keyFile: /etc/weir/sync.pem}
vrrpInstances:
  - id: 7
    priority: 150
    preempt: false
    advertInterval: 100ms
    pseudoHeader: false
    interface: {detectionStrategy: NetworkAddress, networkAddress: 192.0.2.0/24}
    virtualIPAddresses:
      - {address: 192.0.2.100/32}
      - {address: fe80::1/64, interface: {detectionStrategy: Name, name: eth1}}
    snatAddresses: [192.0.2.98]
    allowedPeers: [192.0.2.3]
  - {id: 8, version: 2, password: hunter2, interface: {detectionStrategy: DefaultRoute}, unicastPeers: [192.0.2.4], virtualIPAddresses: [{address: 10.0.0.1/24}]}
`

func TestEveryKeyOfFailoverHasItsEffectHoweverItIsWritten(t *testing.T) {
	prefix, one := netip.MustParsePrefix, func(s string) []netip.Addr { return []netip.Addr{netip.MustParseAddr(s)} }
	want := model.Config{
		FlowSync: model.FlowSync{Port: 9000,
			Peers: []netip.AddrPort{addrPort("192.0.2.3:9000"), addrPort("[2001:db8::3]:7")}},
		Groups: []model.VRRPGroup{{
			ID: 7, Priority: 150, Version: 3, AdvertInterval: 100 * time.Millisecond, PlainChecksum: true,
			Interface: model.Interface{Network: prefix("192.0.2.0/24")},
			Addrs: []model.VirtualAddr{{Prefix: prefix("192.0.2.100/32")},
				{Prefix: prefix("fe80::1/64"), Interface: model.Interface{Name: "eth1"}}},
			SNAT: one("192.0.2.98"), AllowedPeers: one("192.0.2.3"),
		}, {
			ID: 8, Priority: 100, Preempt: true, Version: 2, AdvertInterval: time.Second, Password: "hunter2",
			Interface: model.Interface{DefaultRoute: true},
			Addrs:     []model.VirtualAddr{{Prefix: prefix("10.0.0.1/24")}}, UnicastPeers: one("192.0.2.4"),
		}},
	}
	for _, edits := range [][]string{
		nil,
		{"100ms", "0.1", "{address: 192.0.2.100/32}", "192.0.2.100", "{detectionStrategy: Name, name: eth1}", "eth1",
			"version: 2", "version: V2", "\n", "\r\n"},
		{"detectionStrategy: NetworkAddress, ", "", "192.0.2.0/24", "192.0.2.9/24", "DefaultRoute", "defaultroute",
			"id: 7", "ID: '7'", "fe80::1", "FE80:0::1", "[192.0.2.98]", "192.0.2.98/32"},
	} {
		if diff := cmp.Diff(want, mustParse(t, strings.NewReplacer(edits...).Replace(paired)).Model,
			addrs); diff != "" {
			t.Errorf("%q: %s", edits, diff)
		}
	}
}

func TestEachMistakeInFailoverGetsOneMessage(t *testing.T) {
	for _, c := range [][3]string{
		{", keyFile: /etc/weir/sync.pem", "", "2: flowSync.keyFile: is required"},
		{`[192.0.2.3, "[2001:db8::3]:7"]`, "[]", "2: flowSync.peers: is required"},
		{"[192.0.2.3, ", "[lb-2, ", "is not an IP address"},
		{"id: 7", "id: 256", "4: vrrpInstances[0].id: 256 is outside 1-255"},
		{"id: 7\n    ", "", "4: vrrpInstances[0].id: is required"},
		{"priority: 150", "priority: 0", "5: vrrpInstances[0].priority:"},
		{"100ms", "15ms", "is not a multiple of 10ms"},
		{"100ms", "100", "1m40s is outside 10ms-40.95s"},
		{"version: 2", "version: 2, advertInterval: 0.5", "500ms is outside 1s-"},
		{"version: 2, ", "", "15: vrrpInstances[1].version: is 3, which has no password"},
		{"unicastPeers: [192.0.2.4], virtualIPAddresses: [{address: 10.0.0.1/24}]", "virtualIPAddresses: ['fd00::1']",
			"only for IPv4"},
		{"[192.0.2.4]", "['fd00::4']", "has no address in the family"},
		{"[192.0.2.4]", "[]", "could mean none or any"},
		{"[{address: 10.0.0.1/24}]", "[]", "virtualIPAddresses: is required"},
		{"10.0.0.1/24", "192.0.2.98", "is also in vrrpInstances[0]"},
		{"10.0.0.1/24", "224.0.0.1", "is not a routable"},
		{"[192.0.2.98]", "[192.0.2.100]", "13: vrrpInstances[0].snatAddresses[0]: 192.0.2.100 is listed twice"},
		{"vrrpInstances:", "snat: {addresses: [192.0.2.98]}\nvrrpInstances:", "is also in snat.addresses"},
		{"vrrpInstances:", "vips: [{address: 10.9.9.9, port: 1, backends: [{address: 10.0.0.1}]}]\nvrrpInstances:",
			"is also a backend's address"},
		{"vrrpInstances:\n", "vrrpInstances:\n  - {id: 9, virtualIPAddresses: [10.1.0.1]}\n  - {id: 9, virtualIPAddresses: [10.1.0.2]}\n", "5: vrrpInstances[1].id: 9 is listed twice"},
		{"10.0.0.1/24", "10.0.0.0/24", "is a subnet's own address"},
		{"unicastPeers: [192.0.2.4]", "allowedPeers: ['fe80::4']", "none would be heard"},
		{"192.0.2.0/24", "192.0.2.0", "lacks the length"},
		{"preempt: false", "nopreempt: true", "write preempt: false"},
		{", name: eth1", "", "interface.name: is required"},
		{"DefaultRoute", "DefaultRoute, name: eth1", "has no effect with detectionStrategy: DefaultRoute"},
		{"hunter2", "hunter2, passwordFile: /x", "cannot stand beside password"},
		{"interface: eth0", "interface: eth0\nbpfDir: weir", "is not a path that begins with /"},
	} {
		t.Run(c[2], func(t *testing.T) {
			_, err := parse("weir.yaml", []byte(strings.Replace(paired, c[0], c[1], 1)))
			message := fmt.Sprint(err)
			if !strings.Contains(message, c[2]) || strings.Contains(message, "\n") ||
				strings.Contains(message, "hunter2") {
				t.Fatalf("got:\n%s\nwant one line with:\n%s", message, c[2])
			}
		})
	}
}

func TestKeyFiles(t *testing.T) {
	const pem = "-----BEGIN PRIVATE KEY-----\nnot+really+a+key\n-----END PRIVATE KEY-----\n"
	for text, want := range map[string]string{
		pem: "-----BEGINPRIVATEKEY-----not+really+a+key-----ENDPRIVATEKEY-----",
		"\ufeff" + strings.ReplaceAll(pem, "\n",
			" \r\n"): "-----BEGINPRIVATEKEY-----not+really+a+key-----ENDPRIVATEKEY-----",
		"hunter2": "has fewer than 32 bytes",
		strings.ReplaceAll(pem, "PRIVATE KEY", "CERTIFICATE"): "holds no private key",
		strings.Repeat("x", 1<<20):                            "larger than the limit of 16 KiB",
	} {
		path := filepath.Join(t.TempDir(), "key")
		_ = os.WriteFile(path, []byte(text), 0o600)
		f := mustParse(t, strings.Replace(paired, "/etc/weir/sync.pem", path, 1))
		got := fmt.Sprint(f.specialise("lb"), string(f.Model.FlowSync.Key))
		if !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("got %.200s, want %s", got, want)
		}
	}
}
