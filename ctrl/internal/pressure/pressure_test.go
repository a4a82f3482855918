package pressure

import (
	"log/slog"
	"net/netip"
	"strings"
	"testing"

	"github.com/weir-lb/weir/ctrl/internal/decide"
	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/fastpath"
)

func vip(port int, protocol model.Protocol) fastpath.Key {
	addr := netip.AddrPortFrom(netip.MustParseAddr("192.0.2.100"), uint16(port))
	return decide.ServiceKey(model.Key{Addr: addr, Protocol: protocol})
}

type recorder struct {
	*testing.T
	log   *Log
	text  strings.Builder
	proxy model.SYNProxy
}

func newRecorder(t *testing.T) *recorder {
	r := &recorder{T: t, proxy: model.ProxyAuto}
	r.log = NewLog(slog.New(slog.NewTextHandler(&r.text, nil)), func(model.Key) model.SYNProxy { return r.proxy })
	return r
}

// update expects so many new lines, which together have all the parts.
func (r *recorder) update(pressures []fastpath.Pressure, lines int, parts ...string) {
	r.Helper()
	r.text.Reset()
	r.log.Update(pressures)
	text := r.text.String()
	if got := strings.Count(text, "\n"); got != lines {
		r.Fatalf("got %d lines, want %d:\n%.2000s", got, lines, text)
	}
	for _, part := range parts {
		if !strings.Contains(text, part) {
			r.Fatalf("%q is not in:\n%s", part, text)
		}
	}
}

func TestEachConditionIsLoggedOnceAsItBeginsAndEnds(t *testing.T) {
	r := newRecorder(t)
	flooded := []fastpath.Pressure{{Key: vip(80, model.TCP), SYNFlood: true}}
	both := []fastpath.Pressure{{Key: vip(80, model.TCP), SYNFlood: true, NoPorts: true}}
	r.update(nil, 0)
	r.update(flooded, 1, "WARN", "the SYN proxy is on", "vip=192.0.2.100:80/tcp")
	r.update(flooded, 0)
	r.update(both, 1, "reason=no_source_port", "snat.addresses")
	r.update(flooded, 1, "INFO", "no longer refused")
	r.update(nil, 1, "the SYN proxy is off", "vip=192.0.2.100:80/tcp")

	r.update(flooded, 1)
	r.proxy = model.ProxyAlways
	r.update(nil, 1, "the SYN proxy stays on")

	r.update([]fastpath.Pressure{{Key: vip(0, model.All), NoPorts: true}}, 1, "more elastic IPs")
}

func TestTenThousandVIPsTakeFewLines(t *testing.T) {
	var all []fastpath.Pressure
	for port := 10_000; port > 0; port-- {
		all = append(all, fastpath.Pressure{Key: vip(port, model.TCP), NoSlots: true})
	}
	r := newRecorder(t)
	r.update(all, maxNamed+1, "vip=192.0.2.100:1/tcp", "count=9990")
	r.update(all, 0)
	r.update(all[:9000], maxNamed, "no longer refused")
	r.update(all[:1], 0)
	r.update(nil, 1, "not named")

	list := Summarise(all)
	if len(list) != 1 || list[0].Count != 10_000 || !strings.Contains(list[0].Message, ":10/tcp and 9990 more: ") {
		t.Fatalf("got %+v", list)
	}
}
