package synproxy

import (
	"net/netip"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/weir-lb/weir/fastpath/internal/packet"
)

func tupleOf(src, dst string) (t packet.Tuple) {
	t.Set(packet.NewEndpoint(packet.TCP, netip.MustParseAddrPort(src)), packet.NewEndpoint(packet.TCP, netip.MustParseAddrPort(dst)))
	return t
}

var (
	key    = Key{1, 2}
	tuples = []packet.Tuple{tupleOf("198.51.100.7:40000", "192.0.2.1:80"), tupleOf("[2001:db8::7]:40000", "[2001:db8:1::1]:80")}
)

const someday = 1_800_000_000 * time.Second

// Appliances of two releases check each other's cookies during an upgrade, so these must never change.
func TestCookiesKeepTheirValues(t *testing.T) {
	code := Encode(packet.Options{MSS: 1460, Scale: 7, Scales: true, SACK: true})
	got := [3]uint32{uint32(code), key.Cookie(&tuples[0], SYN{ISN: 1000}, code, someday), key.Cookie(&tuples[1], SYN{ISN: 1000}, code, someday)}
	if got != [3]uint32{591, 0xba9c953d, 0x50a826a} {
		t.Fatalf("%#x", got)
	}
}

func TestACookieCarriesItsOptionsForItsLifetime(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		sent := packet.Options{MSS: rapid.Uint16Min(48).Draw(t, "mss"), Scales: rapid.Bool().Draw(t, "scales"), SACK: rapid.Bool().Draw(t, "sack")}
		if sent.Scales {
			sent.Scale = rapid.Uint8Max(packet.MaxScale).Draw(t, "scale")
		}
		tuple, isn := rapid.SampledFrom(tuples).Draw(t, "tuple"), SYN{rapid.Uint32().Draw(t, "isn"), rapid.Bool().Draw(t, "data")}
		made := someday + time.Duration(rapid.IntRange(0, 1500).Draw(t, "tenths"))*time.Second/10
		cookie := key.Cookie(&tuple, isn, Encode(sent), made)

		for _, later := range []time.Duration{-clockSkew, 0, minLifetime} {
			code, good := key.check(&tuple, isn, cookie, made+later)
			got := code.Options()
			if !good || got.MSS > sent.MSS || got.MSS < min(sent.MSS, 1460)*9/10 && sent.MSS >= 960 {
				t.Fatalf("after %v: good %v, with %+v", later, good, got)
			}
			if got.MSS = sent.MSS; got != sent {
				t.Fatalf("got %+v", got)
			}
		}

		other := tuple
		other.Addrs[map[bool]int{true: 3}[tuple.IPv6()]] ^= 1
		_, expired := key.check(&tuple, isn, cookie, made+MaxLifetime)
		_, wrongTuple := key.check(&other, isn, cookie, made)
		_, wrongISN := key.check(&tuple, SYN{isn.ISN + 1, isn.HasData}, cookie, made)
		_, wrongKey := Key{2, 2}.check(&tuple, isn, cookie, made)
		if expired || wrongTuple || wrongISN || wrongKey {
			t.Fatal("it passes", expired, wrongTuple, wrongISN, wrongKey)
		}
	})
}

func TestNoNumberWithinAMegabyteOfACookieIsOne(t *testing.T) {
	for distance := uint32(1); distance < 1<<20; distance++ {
		if other := distance * unspread; other < codes || -other < codes {
			t.Fatalf("%d on", distance)
		}
	}
}

func TestTheSmallestMSSIsKeptForAWhile(t *testing.T) {
	var b BackendMSS
	for _, c := range []struct {
		minute    time.Duration
		mss, want uint16
	}{{0, 1460, 1460}, {1, 1400, 1400}, {5, 8960, 1400}, {10, 1400, 1400}, {15, 8960, 1400}, {21, 8960, 8960}, {21, 100, 536}} {
		if b.Note(c.mss, c.minute*time.Minute); b.Get() != c.want {
			t.Fatalf("%+v: got %d", c, b.Get())
		}
	}
}
