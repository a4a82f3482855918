package policy

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"

	"github.com/weir-lb/weir/ctrl/model"
)

type flow struct {
	source   netip.Addr
	protocol model.IPProtocol
	port     uint16
}

func host(n int) netip.Addr { return netip.AddrFrom4([4]byte{192, 0, 2, byte(n)}) }

var resolved = map[string]netip.Addr{"a.example": host(1), "b.example": host(6)}

// allows is the slow, obvious firewall.
func allows(rules []model.Rule, f flow) bool {
	for _, r := range rules {
		source := len(r.Sources)+len(r.Names) == 0 ||
			slices.ContainsFunc(r.Sources, func(p netip.Prefix) bool { return p.Contains(f.source) }) ||
			slices.ContainsFunc(r.Names, func(name string) bool { return resolved[name] == f.source })
		port := len(r.Ports) == 0 ||
			slices.ContainsFunc(r.Ports, func(p model.PortRange) bool { return p.First <= f.port && f.port <= p.Last })
		if source && port && (r.Protocol == 0 || r.Protocol == f.protocol) {
			return r.Allow
		}
	}
	return len(rules) == 0
}

func randomFirewall(random *rand.Rand, names bool) (rules []model.Rule) {
	for range 1 + random.IntN(4) {
		r := model.Rule{Allow: random.IntN(3) > 0}
		r.Direction = model.Inbound
		r.Protocol = []model.IPProtocol{0, 0, 6, 17}[random.IntN(4)]
		for range random.IntN(3) {
			r.Sources = append(r.Sources, netip.PrefixFrom(host(random.IntN(8)), 29+random.IntN(4)).Masked())
		}
		if first := uint16(random.IntN(8)); first < 4 {
			r.Ports = []model.PortRange{{First: first, Last: first + 1}}
		}
		if names && random.IntN(3) == 0 {
			r.Names = []string{[]string{"a.example", "b.example"}[random.IntN(2)]}
		}
		rules = append(rules, r)
	}
	return rules
}

func TestJoinedFirewallsLetInWhatEachDoes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 4000 {
		names := round%2 == 0
		own, one, two := randomFirewall(random, names), randomFirewall(random, names), randomFirewall(random, names)
		if round%3 == 0 {
			own = nil
		}
		joined, _ := Intersect(own,
			Confine(one, Exposure{6, model.PortRange{First: 3, Last: 4}, 1}),
			Confine(two, Exposure{6, model.PortRange{First: 0, Last: 0}, 2}))
		for n := range 8 * 2 * 5 {
			f := flow{host(n % 8), []model.IPProtocol{6, 17}[n/8%2], uint16(n / 16)}
			want := allows(own, f)
			if f.protocol == 6 && (f.port == 1 || f.port == 2) {
				want = want && allows(one, flow{f.source, 6, f.port + 2})
			}
			if f.protocol == 6 && f.port == 2 {
				want = want && allows(two, flow{f.source, 6, 0})
			}
			if got := allows(joined, f); got && !want || !names && got != want {
				t.Fatalf("%v is allowed: %t, by\n%v\nfrom\n%v\n%v\n%v", f, got, joined, own, one, two)
			}
		}
	}
}
