package names

import (
	"fmt"
	"net"
	"net/netip"
	"sync/atomic"
	"testing"
	"time"

	"github.com/miekg/dns"
)

// A zone is what a server says of every name.
type zone struct {
	code    int
	records []string
}

func serve(t *testing.T, current *atomic.Pointer[zone]) netip.AddrPort {
	conn, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	go func() {
		_ = dns.ActivateAndServe(nil, conn, dns.HandlerFunc(func(w dns.ResponseWriter, question *dns.Msg) {
			z := current.Load()
			answer := new(dns.Msg).SetRcode(question, z.code)
			for _, text := range z.records {
				record, _ := dns.NewRR(question.Question[0].Name + " " + text)
				if record.Header().Rrtype == question.Question[0].Qtype {
					answer.Answer = append(answer.Answer, record)
				} else if record.Header().Rrtype == dns.TypeNS {
					answer.Ns = append(answer.Ns, record)
				}
			}
			_ = w.WriteMsg(answer)
		}))
	}()
	return netip.MustParseAddrPort(conn.LocalAddr().String())
}

func TestTheLastAnswerStaysUntilThereIsAnother(t *testing.T) {
	var (
		current atomic.Pointer[zone]
		last    Answer
		ttl     time.Duration
	)
	r := NewResolver(t.Context())
	server := serve(t, &current)
	r.SetServers([]netip.AddrPort{server})
	for _, step := range []struct {
		zone
		want string
	}{
		{zone{records: []string{"30 A 192.0.2.1", "20 AAAA 2001:db8::1"}}, "[192.0.2.1 2001:db8::1] [] 20s "},
		{zone{code: dns.RcodeServerFailure}, "[192.0.2.1 2001:db8::1] [] 1h0m0s " + server.String() + " answers SERVFAIL"},
		{zone{code: dns.RcodeNameError}, "[192.0.2.1 2001:db8::1] [] 1h0m0s there is no such name"},
		{zone{}, "[192.0.2.1 2001:db8::1] [] 1m0s it has no address"},
		{zone{records: []string{"86400 A 192.0.2.2"}}, "[192.0.2.2] [192.0.2.1 2001:db8::1] 1m0s "},
	} {
		current.Store(&step.zone)
		last, ttl = r.refresh(t.Context(), "api.example.org", last)
		if got := fmt.Sprintf("%v %v %v %s", last.Addrs, last.Former, ttl, last.Error); got != step.want {
			t.Errorf("%v: got %q, want %q", step.zone, got, step.want)
		}
	}
}

func TestOnlyAnAnswerMakesANameKnown(t *testing.T) {
	var current atomic.Pointer[zone]
	r := NewResolver(t.Context())
	r.SetServers([]netip.AddrPort{serve(t, &current)})
	for _, c := range []struct {
		zone
		known bool
	}{
		{zone{records: []string{"30 A 192.0.2.1"}}, true},
		{zone{}, true},
		{zone{code: dns.RcodeNameError}, true},
		{zone{code: dns.RcodeServerFailure}, false},
		{zone{code: dns.RcodeRefused}, false},
		{zone{records: []string{"30 NS ns.example.org."}}, false},
	} {
		current.Store(&c.zone)
		first, _ := r.refresh(t.Context(), "api.example.org", Answer{})
		current.Store(&zone{code: dns.RcodeServerFailure})
		later, _ := r.refresh(t.Context(), "api.example.org", first)
		if first.Known() != c.known || later.Known() != c.known {
			t.Errorf("%v: known is %v, and after a failure %v", c.zone, first.Known(), later.Known())
		}
	}
}
