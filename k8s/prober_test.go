package k8s

import (
	"fmt"
	"net/netip"
	"testing"
	"time"
)

func TestProberAsksOnlyForWhatIsNewOrInUse(t *testing.T) {
	var (
		p         = &prober{wake: make(chan struct{}, 1)}
		addr      = netip.MustParseAddr("192.0.2.100")
		one       = map[netip.Addr]bool{addr: true}
		now       = time.Now()
		offered   = func(netip.Addr) bool { return true }
		withdrawn = func(netip.Addr) bool { return false }
	)
	expect := func(when, probes, status string) {
		t.Helper()
		if got, want := fmt.Sprint(p.next(now), *p.status()), probes+" "+status; got != want {
			t.Fatalf("%s: got %s, want %s", when, got, want)
		}
	}
	answer := func(owner string) { p.record(map[netip.Addr]string{addr: owner}, now) }

	p.set(one, one, offered)
	expect("it is served here", "[]", "{1 [192.0.2.100] []}")
	p.set(nil, nil, offered)
	p.set(one, nil, offered)
	expect("it is chosen anew", "[{192.0.2.100 false}]", "{1 [] []}")

	answer("a printer")
	p.set(nil, nil, offered)
	expect("it is in use", "[]", "{0 [] [{192.0.2.100 a printer}]}")
	now = now.Add(lastRecheck)
	expect("later", "[{192.0.2.100 true}]", "{0 [] [{192.0.2.100 a printer}]}")
	answer("")
	expect("the printer has gone", "[]", "{0 [] []}")

	p.set(one, nil, offered)
	answer("a printer")
	p.set(nil, nil, withdrawn)
	expect("no pool has it", "[]", "{0 [] []}")

	p.set(one, nil, offered)
	answer("a printer")
	p.set(nil, one, offered)
	answer("a printer")
	expect("it is pinned and served during a probe", "[]", "{0 [] []}")
}
