package limit

import (
	"math"
	"net/netip"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/weir-lb/weir/fastpath/internal/packet"
)

func allow(l *Limiter, r Rule, source netip.Addr, now time.Duration) bool {
	var t packet.Tuple
	from := packet.NewEndpoint(packet.TCP, netip.AddrPortFrom(source, uint16(now)))
	t.Set(from, from)
	return l.Allow(&r, l.Source(&r, &t), time.Hour+now)
}

var addr = netip.MustParseAddr

func TestMatchesAPlainTokenBucket(t *testing.T) {
	l := New()
	scope := uint64(0)
	rapid.Check(t, func(t *rapid.T) {
		// These rates and times make every quantity a whole number of nanoseconds and of 1/8000 tokens.
		rate := rapid.SampledFrom([]int{1, 2, 5, 50, 200, 1000}).Draw(t, "rate")
		burst := rapid.IntRange(1, 20).Draw(t, "burst")
		workers := rapid.SampledFrom([]int{1, 2, 4, 8}).Draw(t, "workers")
		scope++
		rule := NewRule(scope, rate, burst, workers)

		const token = 8000
		capacity := max(burst*token/workers, token)
		tokens, now := capacity, time.Duration(0)
		gap := rapid.OneOf(rapid.IntRange(0, 3), rapid.IntRange(0, 3000))
		for _, ms := range rapid.SliceOfN(gap, 1, 200).Draw(t, "gaps") {
			now += time.Duration(ms) * time.Millisecond
			tokens = min(tokens+ms*rate*8/workers, capacity)
			want := tokens >= token
			if want {
				tokens -= token
			}
			if allow(l, rule, addr("198.18.0.1"), now) != want {
				t.Fatalf("at %v: want %v", now, want)
			}
		}
	})
}

func TestASourceThatSendsTooFastGetsItsRate(t *testing.T) {
	l, rule, passed := New(), NewRule(0, 7, 1, 3), 0
	for now := time.Duration(0); now < 30*time.Second; now += 100 * time.Microsecond {
		if allow(l, rule, addr("198.18.0.1"), now) {
			passed++
		}
	}
	if math.Abs(float64(passed)-70) > 1 {
		t.Fatalf("%d passed in 30 s, at a third of 7 a second", passed)
	}
}

func TestWhatSharesABucket(t *testing.T) {
	l, rule := New(), NewRule(1, 1, 1, 1)
	for _, step := range []struct {
		rule   Rule
		source string
		want   bool
	}{
		{rule, "2001:db8:0:1::1", true},
		{rule, "2001:db8:0:1:ffff::2", false},
		{rule, "2001:db8:0:2::1", true},
		{rule, "2001:db8::", true},
		{rule, "32.1.13.184", true}, // the same leading bytes
		{rule, "32.1.13.185", true},
		{rule, "32.1.13.185", false},
		{NewRule(2, 1, 1, 1), "32.1.13.185", true},
		{NewRule(1, 2, 1, 1), "32.1.13.185", true},
	} {
		if allow(l, step.rule, addr(step.source), 0) != step.want {
			t.Errorf("%s under %v: want %v", step.source, step.rule, step.want)
		}
	}
}

func TestAFloodOfSourcesFreesNoOffenderAndHoldsBackNobodyElse(t *testing.T) {
	l, rule, offender := New(), NewRule(0, 1, 5, 1), addr("198.18.0.1")
	for allow(l, rule, offender, 0) {
		continue
	}
	source := addr("10.0.0.0")
	for i := range 10 * sets * ways {
		source = source.Next()
		if !allow(l, rule, source, time.Duration(i)) {
			t.Fatalf("the first packet of %s was refused", source)
		}
	}
	if allow(l, rule, offender, time.Millisecond) {
		t.Fatal("the offender's bucket was forgotten")
	}
}
