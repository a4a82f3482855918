package e2e

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/weir-lb/weir/bench/lab"
)

func TestOnlyAllowedAddressesReadMetrics(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Options{Backends: 1})
	vips := vip(l.VIP, "", l.Backends...)
	w := start(t, l, file("", vips))
	l.Balancer.Sh(t, "ip address add 10.9.0.2/24 dev eth0")
	l.Backends[0].Sh(t, "ip address add 10.9.0.3/24 dev eth0")
	expect := func(from lab.Machine, url string, want int, parts ...string) {
		t.Helper()
		status, body := get(t, from, url)
		lab.Check(t, lab.Equal(from.Name+" at "+url, status, want))
		contains(t, body, parts...)
	}
	overIPv6 := fmt.Sprintf("http://[%s]:9871/metrics", l.Balancer.V6)
	private := "http://10.9.0.2:9871/metrics"

	expect(l.Client, metricsURL+"/metrics", http.StatusForbidden, l.Client.V4.String(), "metricsAllow")
	expect(l.Client, overIPv6, http.StatusForbidden, "metricsAllow")
	expect(l.Client, metricsURL+"/healthz", http.StatusOK)
	expect(l.Client, metricsURL+"/readyz", http.StatusOK)
	expect(l.Balancer, "http://127.0.0.1:9871/metrics", http.StatusOK)
	expect(l.Backends[0].Machine, private, http.StatusOK, l.VIP.V4.String())

	lab.Check(t, w.Reload(t, file(fmt.Sprintf("metricsAllow: [%s, '%s']", l.Client.V4, l.Client.V6), vips)))
	expect(l.Client, metricsURL+"/metrics", http.StatusOK)
	expect(l.Client, overIPv6, http.StatusOK)
	expect(l.Backends[0].Machine, private, http.StatusForbidden)
}
