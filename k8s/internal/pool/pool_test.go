package pool

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

func parse(addresses ...v1alpha1.Addresses) *Pool {
	return Parse(&v1alpha1.AddressPool{Spec: v1alpha1.AddressPoolSpec{Addresses: addresses}})
}

func TestAPoolGivesExactlyWhatAListOfItsAddressesWould(t *testing.T) {
	at := func(n int) netip.Addr { return netip.AddrFrom4([4]byte{10, 0, byte(n >> 8), byte(n)}) }
	rapid.Check(t, func(t *rapid.T) {
		spec := v1alpha1.AddressPoolSpec{AvoidBuggyIPs: rapid.Bool().Draw(t, "avoid")}
		want := make(map[netip.Addr]bool)
		for _, list := range []*[]v1alpha1.Addresses{&spec.Addresses, &spec.Exclude} {
			for range rapid.IntRange(0, 3).Draw(t, "entries") {
				first := rapid.IntRange(0, 600).Draw(t, "first")
				last := first + rapid.IntRange(0, 300).Draw(t, "more")
				*list = append(*list, v1alpha1.Addresses(fmt.Sprint(at(first), "-", at(last))))
				for n := first; n <= last; n++ {
					want[at(n)] = true
					if list == &spec.Exclude || spec.AvoidBuggyIPs && (n%256 == 0 || n%256 == 255) {
						delete(want, at(n))
					}
				}
			}
		}
		p := Parse(&v1alpha1.AddressPool{Spec: spec})
		if p.Available(0) != int64(len(want)) {
			t.Fatalf("counts %d of %d", p.Available(0), len(want))
		}
		given := make(map[netip.Addr]bool)
		last := at(rapid.IntRange(0, 1000).Draw(t, "start"))
		for {
			addr, ok := p.Next(false, last, func(a netip.Addr) bool { return !given[a] })
			if !ok {
				break
			}
			if !want[addr] || !p.Contains(addr) {
				t.Fatalf("gave %s", addr)
			}
			given[addr] = true
			last = addr
		}
		if len(given) != len(want) {
			t.Fatalf("gave %d of %d", len(given), len(want))
		}
	})
}

func TestHugePoolsSaturateAndCostNothing(t *testing.T) {
	p := parse("2001:DB8:1::/64", " 10.0.0.0/24 ", "10.0.1.10 - 10.0.1.40")
	v6, _ := p.Next(true, netip.Addr{}, func(netip.Addr) bool { return true })
	v4, _ := p.Next(false, netip.Addr{}, func(netip.Addr) bool { return true })
	if got := fmt.Sprint(v6, v4, p.Available(7)); got != fmt.Sprint("2001:db8:1::1 10.0.0.0 ", maxCount) {
		t.Error(got, p.Err)
	}
	if n := parse("2001:db8::/126", "10.0.0.1").Available(1); n != 4 {
		t.Error(n)
	}
}

func TestAnInvalidPoolSaysWhyAndHasNoAddresses(t *testing.T) {
	for text, want := range map[v1alpha1.Addresses]string{
		"10.0.0.5/24":          "write 10.0.0.0/24 for the range, or 10.0.0.5 for one address",
		"10.0.0.9-10.0.0.1":    "the lower one first",
		"10.0.0.1-2001:db8::1": "one family",
		"pool":                 `spec.addresses[1]: "pool" is not a CIDR`,
		"127.0.0.1":            "127.0.0.0/8 cannot be forwarded",
		"::/0":                 "cannot be forwarded",
	} {
		if p := parse("192.0.2.0/24", text); !strings.Contains(fmt.Sprint(p.Err), want) || p.Available(0) != 0 {
			t.Errorf("%s: %v, with %d addresses", text, p.Err, p.Available(0))
		}
	}
	selector := &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "a", Operator: "Near"}}}
	spec := v1alpha1.AddressPoolSpec{Addresses: []v1alpha1.Addresses{"10.0.0.1"}, NamespaceSelector: selector}
	if p := Parse(&v1alpha1.AddressPool{Spec: spec}); p.Err == nil || p.HasFamily(false) {
		t.Error("a pool with a bad selector has addresses")
	}
}

func TestTheAddressForSourceNATIsTheLastThatAHostCouldHave(t *testing.T) {
	links := []netip.Prefix{netip.MustParsePrefix("192.0.2.254/24"), netip.MustParsePrefix("2001:db8::2/64")}
	for addresses, want := range map[v1alpha1.Addresses]string{
		"192.0.2.0/24": "192.0.2.252", "192.0.2.9-192.0.3.9": "192.0.2.252", "192.0.2.8/31": "192.0.2.9",
		"2001:db8::/64": "2001:db8::ffff:ffff:ffff:ff7f",
		"192.0.2.9":     "invalid IP", "203.0.113.0/24": "invalid IP",
	} {
		p := Parse(&v1alpha1.AddressPool{Spec: v1alpha1.AddressPoolSpec{Addresses: []v1alpha1.Addresses{addresses}}})
		free := func(a netip.Addr) bool { return a.String() != "192.0.2.253" }
		if got := p.SNATAddr(p.HasFamily(true), links, free); got.String() != want {
			t.Errorf("%s: got %s, want %s", addresses, got, want)
		}
	}
}
