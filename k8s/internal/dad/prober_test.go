package dad

import (
	"fmt"
	"net/netip"
	"testing"
	"time"
)

func TestProberAsksOnlyForWhatIsNewOrInUse(t *testing.T) {
	var (
		p         = New()
		addr      = netip.MustParseAddr("192.0.2.100")
		one       = map[netip.Addr]bool{addr: true}
		now       = time.Now()
		pooled    = func(netip.Addr) bool { return true }
		withdrawn = func(netip.Addr) bool { return false }
	)
	expect := func(when, probes, status string) {
		t.Helper()
		if got, want := fmt.Sprint(p.next(now), *p.Status()), probes+" "+status; got != want {
			t.Fatalf("%s: got %s, want %s", when, got, want)
		}
	}
	answer := func(owner string) { p.record(map[netip.Addr]string{addr: owner}, now) }

	p.Set(one, one, pooled)
	expect("it is served here", "[]", "{1 [192.0.2.100] []}")
	p.Set(nil, nil, pooled)
	p.Set(one, nil, pooled)
	expect("it is chosen anew", "[{192.0.2.100 false}]", "{1 [] []}")

	answer("a printer")
	p.Set(nil, nil, pooled)
	expect("it is in use", "[]", "{0 [] [{192.0.2.100 a printer}]}")
	now = now.Add(lastRecheck)
	expect("later", "[{192.0.2.100 true}]", "{0 [] [{192.0.2.100 a printer}]}")
	answer("")
	expect("the printer has gone", "[]", "{0 [] []}")

	p.Set(one, nil, pooled)
	answer("a printer")
	p.Set(nil, nil, withdrawn)
	expect("no pool has it", "[]", "{0 [] []}")

	p.Set(one, nil, pooled)
	answer("a printer")
	p.Set(nil, one, pooled)
	answer("a printer")
	expect("it is pinned and served during a probe", "[]", "{0 [] []}")
}
