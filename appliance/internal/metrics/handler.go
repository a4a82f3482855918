// Package metrics serves /metrics, /healthz and /readyz. It keeps no figures of
// its own: each scrape reads the appliance's.
package metrics

import (
	"context"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/weir-lb/weir/appliance/internal/admin"
)

const (
	// A control goroutine that takes longer than this to answer is stuck.
	answerTimeout = 5 * time.Second
	// A scrape of many VIPs takes hundreds of megabytes. Two serve a pair of Prometheus servers.
	maxScrapes = 2
)

// Handler serves the three routes. The appliance is ready while faults lists nothing.
func Handler(a admin.Appliance, faults func(context.Context) ([]string, error), scrapers *Allowlist) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{a}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))

	check := func(readiness bool) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			ctx, cancel := context.WithTimeout(r.Context(), answerTimeout)
			defer cancel()
			switch found, err := faults(ctx); {
			case err != nil:
				http.Error(w, "the control loop does not answer: "+err.Error(), http.StatusServiceUnavailable)
			case readiness && len(found) > 0:
				http.Error(w, strings.Join(found, "\n"), http.StatusServiceUnavailable)
			default:
				_, _ = io.WriteString(w, "ok\n") // the client has gone
			}
		}
	}

	mux := http.NewServeMux()
	scrape := promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes})
	mux.Handle("GET /metrics", scrapers.guard(scrape))
	mux.Handle("GET /healthz", check(false))
	mux.Handle("GET /readyz", check(true))
	return mux
}
