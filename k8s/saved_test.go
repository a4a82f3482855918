package k8s

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/translate"
)

// testdata has a file of each version that was ever released. None may be edited.
func stored(t *testing.T, name string, edits ...string) (dir string, text []byte) {
	t.Helper()
	dir = t.TempDir()
	text, err := os.ReadFile(filepath.Join("testdata", name))
	if err == nil {
		err = os.WriteFile(filepath.Join(dir, savedName), []byte(strings.NewReplacer(edits...).Replace(string(text))), 0o644)
	}
	if err != nil {
		t.Fatal(err)
	}
	return dir, text
}

func TestVersion1OpensWholeAndIsWrittenTheSame(t *testing.T) {
	vip, when := netip.MustParseAddrPort("192.0.2.100:80"), time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	const secrets = `{"version":1,"passwords":[{"name":"tor","key":"password","password":"aHVudGVyMg=="}]}` + "\n"
	tor, ref := netip.MustParseAddr("192.0.2.1"), v1alpha1.SecretKey{Name: "tor", Key: "password"}
	want := &snapshot{
		time: when,
		peering: peering{drained: true, readings: readings{ref: {password: "hunter2"}}, peers: []translate.Peer{{Secret: ref, Peer: model.Peer{
			Origin: "BGPPeer tor", Refusal: "why", Prepend: 1, Import: []netip.Prefix{netip.MustParsePrefix("10.244.0.0/16")}, Session: model.Session{
				Addr: tor, ASN: 65000, LocalASN: 65002, Source: netip.MustParseAddr("192.0.2.9"), Multihop: 2,
				HoldTime: 9 * time.Second, KeepaliveTime: 2 * time.Second, RestartTime: time.Minute, BFD: model.DefaultBFD(),
			},
		}}}},
		routes: []model.Route{{Prefix: netip.MustParsePrefix("10.244.1.0/24"), Via: netip.MustParseAddr("192.0.2.21")}},
		services: []*service{{"shop/web", when, translate.Result{Addrs: []netip.Addr{vip.Addr()}, VIPs: []model.VIP{{
			Key: model.Key{Addr: vip, Protocol: model.TCP}, Mode: model.FullNAT, Origin: "shop/web", Group: "shop/web", Affinity: time.Minute,
			SourceRanges: []netip.Prefix{netip.MustParsePrefix("198.51.100.0/24")}, RateLimit: &model.RateLimit{PerSecond: 5, Burst: 9},
			HealthCheck: model.HealthCheck{Type: model.ProbeHTTP, Port: 81, Path: "/up", Host: "shop", ExpectStatus: model.StatusRange{First: 200, Last: 299}, Timing: model.DefaultTiming()},
			Route:       model.RouteOptions{Communities: []model.Community{model.Blackhole, {Large: true, ASN: 1, Function: 2, Value: 3}}, Peers: []netip.Addr{tor}, MinHealthy: 2},
			Backends:    []model.Backend{{Addr: netip.MustParseAddrPort("10.244.1.2:8080"), Weight: 4, Readiness: model.Draining, Reason: "why"}},
		}}}}},
	}
	dir, text := stored(t, "version1.json")
	_ = os.WriteFile(filepath.Join(dir, secretsName), []byte(secrets), 0o644)
	got, err := load(dir)
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v: %v", got, err)
	}

	var compact bytes.Buffer
	_ = json.Compact(&compact, text)
	err = save(dir, got)
	for name, want := range map[string]string{savedName: compact.String() + "\n", secretsName: secrets} {
		written, _ := os.ReadFile(filepath.Join(dir, name))
		if info, _ := os.Stat(filepath.Join(dir, name)); err != nil || string(written) != want || info.Mode() != 0o600 {
			t.Errorf("wrote %s with mode %v: %v", written, info.Mode(), err)
		}
	}
}

func TestVersion2OpensWholeAndIsWrittenTheSame(t *testing.T) {
	dir, text := stored(t, "version2.json")
	got, err := load(dir)
	if err != nil {
		t.Fatal(err)
	}
	if v := got.services[0].VIPs[0]; !v.HasEgress() || v.VRRPGroup != 7 || v.FlowPolicy.Name != "ElasticIP/shop" || v.FlowPolicy.Bandwidth.Egress != 20000 || v.FlowPolicy.Firewall[0].Ports[0].Last != 90 {
		t.Errorf("got %+v", v)
	}
	var compact bytes.Buffer
	_ = json.Compact(&compact, text)
	err = save(dir, got)
	if written, _ := os.ReadFile(filepath.Join(dir, savedName)); err != nil || string(written) != compact.String()+"\n" {
		t.Errorf("wrote %s: %v", written, err)
	}
}

func TestAModelThatCannotBeTrustedIsRefused(t *testing.T) {
	for _, c := range [][3]string{
		{`"version": 1`, `"version": 3`, "from a later Weir"},
		{`"version": 1,`, "", "it has no version"},
		{"]\n}", "", "is damaged"},
		{`"mode":`, `"guard": "lost", "mode":`, "a guard is missing"},
		{"10.244.1.2", "127.0.0.1", "not a routable"},
	} {
		dir, _ := stored(t, "version1.json", c[0], c[1])
		if got, err := load(dir); got != nil || !strings.Contains(fmt.Sprint(err), c[2]) {
			t.Errorf("got %v, want %q", err, c[2])
		}
	}
}

func TestTheRarerFieldsAreStored(t *testing.T) {
	want := model.VIP{
		Key: model.Key{LastPort: 90}, Algorithm: model.LeastConnections, MaxConnections: 5, RefusedShare: 0.25, Timeouts: model.Timeouts{Idle: time.Hour, HalfClosed: time.Minute},
		HealthCheck: model.HealthCheck{Service: "shop.Cart", Send: "\xff\x00", Expect: "\xfe", Direct: true, Proxied: true, ProxyPort: 7, Implicit: true},
	}
	var saved savedVIP
	text, _ := json.Marshal(encodeVIP(want))
	if err := json.Unmarshal(text, &saved); err != nil || !reflect.DeepEqual(decodeVIP("", saved), want) {
		t.Fatalf("%s: %v", text, err)
	}
}

func TestEachListenerOfAGatewayKeepsItsOwnGuard(t *testing.T) {
	const name = "shop/Gateway/edge"
	want := &service{name: name}
	for _, g := range []*model.FlowPolicy{{Name: "shop/db", Firewall: []model.Rule{{Allow: true}}}, nil, {Name: "shop/web", Firewall: []model.Rule{{}}}} {
		want.VIPs = append(want.VIPs, model.VIP{Origin: name, Group: name, FlowPolicy: g})
	}
	var saved savedService
	text, _ := json.Marshal(encodeService(want))
	if err := json.Unmarshal(text, &saved); err != nil || !reflect.DeepEqual(decodeService(saved), want) {
		t.Fatalf("%s: %v", text, err)
	}
}

func TestFailoverIsStoredWhole(t *testing.T) {
	const text = `{"groups":[{"origin":"KeepalivedInstance a","refusal":"why","id":7,"interface":{"network":"10.0.0.0/24"},` +
		`"addresses":[{"address":"10.0.0.1/24","interface":{"name":"eth1"}},{"address":"10.0.0.2/32","interface":{"defaultRoute":true}}],"snat":["10.0.0.3"],` +
		`"ranges":[{"first":"10.0.0.10","last":"10.0.0.20","source":"10.0.0.3"}],"priority":250,"preempt":true,"version":2,"advertInterval":1000000000,"secret":{"name":"vrrp","key":"password"},` +
		`"plainChecksum":true,"unicastPeers":["10.0.0.4"],"allowedPeers":["10.0.0.5"]}],"builtIn":{"id":187,"advertInterval":250000000},` +
		`"pools":[{"name":"lan","instance":"a","ranges":[{"first":"10.0.0.10","last":"10.0.0.20"}],"snat":["10.0.0.20"]}],"syncPeers":["10.0.0.6:9874"]}`
	var saved savedFailover
	err := json.Unmarshal([]byte(text), &saved)
	if again, _ := json.Marshal(encodeFailover(decodeFailover(saved))); err != nil || string(again) != text {
		t.Fatalf("%s: %v", again, err)
	}
}

// Whatever is loaded must be fit to apply.
func FuzzSavedModel(f *testing.F) {
	for _, name := range []string{"version1.json", "version2.json"} {
		text, _ := os.ReadFile(filepath.Join("testdata", name))
		f.Add(text)
	}
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, text []byte) {
		if err := os.WriteFile(filepath.Join(dir, savedName), text, 0o600); err != nil {
			t.Fatal(err)
		}
		if saved, _ := load(dir); saved != nil {
			s := newState(Settings{PodRoutes: true}, slog.New(slog.DiscardHandler))
			if problems := s.restore(saved).Validate(); len(problems) > 0 {
				t.Fatal(problems)
			}
		}
	})
}
