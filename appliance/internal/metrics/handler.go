// Package metrics serves /metrics, /healthz and /readyz. It keeps no figures of its own: each scrape reads the
// appliance's status, which is all that the package knows of it.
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
	"github.com/weir-lb/weir/ctrl"
)

const (
	// A control goroutine that takes longer than this to answer is stuck.
	answerTimeout = 5 * time.Second
	// A scrape of many VIPs takes hundreds of megabytes. Two serve a pair of Prometheus servers.
	maxScrapes = 2
)

// An Appliance is what the routes report on.
type Appliance interface {
	Status(context.Context) (admin.Status, error)
	VIPs(context.Context) ([]ctrl.VIPStatus, error)
	// Faults lists the reasons why the appliance is not ready.
	Faults(context.Context) ([]string, error)
}

// Handler serves the three routes.
func Handler(a Appliance, scrapers *Allowlist) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		collector{a},
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	)
	scrape := promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes})

	mux := http.NewServeMux()
	mux.Handle("GET /metrics", scrapers.restrict(scrape))
	mux.Handle("GET /healthz", health{appliance: a})
	mux.Handle("GET /readyz", health{appliance: a, readiness: true})
	return mux
}

// health passes while the control loop answers. For readiness, the appliance must also have no fault.
type health struct {
	appliance Appliance
	readiness bool
}

func (h health) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), answerTimeout)
	defer cancel()
	faults, err := h.appliance.Faults(ctx)
	switch {
	case err != nil:
		http.Error(w, "the control loop does not answer: "+err.Error(), http.StatusServiceUnavailable)
	case h.readiness && len(faults) > 0:
		http.Error(w, strings.Join(faults, "\n"), http.StatusServiceUnavailable)
	default:
		_, _ = io.WriteString(w, "ok\n") // an error means that the client has gone
	}
}
