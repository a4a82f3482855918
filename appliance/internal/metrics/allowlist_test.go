package metrics

import (
	"net/http"
	"net/http/httptest"
	"net/netip"
	"testing"
)

func TestWhoMayReadMetrics(t *testing.T) {
	var byDefault, listed Allowlist
	listed.Set([]netip.Prefix{netip.MustParsePrefix("192.0.2.0/24"), netip.MustParsePrefix("fe80::/10")})
	for peer, want := range map[string][2]bool{
		"127.0.0.1:1":          {true, false},
		"[::1]:1":              {true, false},
		"10.0.0.1:1":           {true, false},
		"172.31.0.1:1":         {true, false},
		"172.32.0.1:1":         {false, false},
		"192.168.0.1:1":        {true, false},
		"169.254.0.1:1":        {true, false},
		"100.127.0.1:1":        {true, false},
		"100.128.0.1:1":        {false, false},
		"[fd00::1]:1":          {true, false},
		"[fe80::1%eth0]:1":     {true, true},
		"[2001:db8::1]:1":      {false, false},
		"192.0.2.1:1":          {false, true},
		"[::ffff:192.0.2.1]:1": {false, true},
		"[::ffff:10.0.0.1]:1":  {true, false},
		"":                     {false, false},
	} {
		for i, list := range []*Allowlist{&byDefault, &listed} {
			request := &http.Request{RemoteAddr: peer, Header: http.Header{"X-Forwarded-For": {"127.0.0.1"}}}
			served := false
			page := http.HandlerFunc(func(http.ResponseWriter, *http.Request) { served = true })
			list.restrict(page).ServeHTTP(httptest.NewRecorder(), request)
			if served != want[i] {
				t.Errorf("%q, list %d: served is %v", peer, i, served)
			}
		}
	}
}
