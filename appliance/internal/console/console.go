// Package console shows an appliance in a browser. It knows only what the read-only API tells: it changes nothing, runs
// no script, and fetches nothing from elsewhere.
package console

import (
	"bytes"
	"cmp"
	"context"
	"embed"
	"fmt"
	"html/template"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/weir-lb/weir/appliance/internal/admin"
	"github.com/weir-lb/weir/appliance/internal/rates"
	"github.com/weir-lb/weir/ctrl"
)

//go:embed pages.html style.css
var files embed.FS

var pages = template.Must(template.New("").Funcs(template.FuncMap{
	"short": func(n uint64) string { return rates.Short(float64(n)) },
	"since": func(t time.Time) string { return time.Since(t).Round(time.Second).String() },
	"share": percent,
	"has":   slices.Contains[[]ctrl.PressureReason],
}).ParseFS(files, "pages.html"))

func percent(part, whole uint64) string {
	return fmt.Sprintf("%.0f", 100*float64(part)/float64(max(whole, 1)))
}

const maxRows = 200

// A page has what its template needs, and nothing in the other fields.
type page struct {
	admin.Status
	Live   bool // it reloads itself
	Query  url.Values
	Error  string
	Graphs []graph
	Drops  []drop

	Rows    []ctrl.VIPStatus
	Omitted int

	VIP         *ctrl.VIPStatus
	Opened      uint64 // by the backends that it has now
	Explanation ctrl.Explanation
}

type drop struct {
	Reason string
	Count  uint64
	Most   uint64 // the largest Count on the page
}

type console struct {
	appliance admin.Appliance
	history   history
}

// Handler serves the pages and the read-only API. It gathers the graphs' points until ctx ends.
func Handler(ctx context.Context, a admin.Appliance) http.Handler {
	c := &console{appliance: a}
	go c.history.record(ctx, a)
	mux := admin.ReadOnly(a)
	mux.Handle("GET /style.css", http.FileServerFS(files))
	mux.Handle("GET /{$}", c.serve("overview", c.overview))
	mux.Handle("GET /vip", c.serve("vip", c.vip))
	mux.Handle("GET /explain", c.serve("explain", c.explain))
	return mux
}

// A filler completes a page, and returns its HTTP status.
type filler func(context.Context, *page) (status int, err error)

func (c *console) serve(name string, fill filler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var html bytes.Buffer
		status, err := c.render(&html, r, name, fill)
		if err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		w.WriteHeader(status)
		_, _ = html.WriteTo(w) // an error means that the client has gone
	}
}

func (c *console) render(html *bytes.Buffer, r *http.Request, name string, fill filler) (status int, err error) {
	p := &page{Query: r.URL.Query()}
	p.Live = name != "explain" && !p.Query.Has("paused")
	p.Status, err = c.appliance.Status(r.Context())
	if err != nil {
		return 0, err
	}
	status, err = fill(r.Context(), p)
	if err != nil {
		return 0, err
	}
	return status, pages.ExecuteTemplate(html, name, p)
}

func (c *console) overview(ctx context.Context, p *page) (int, error) {
	vips, err := c.appliance.VIPs(ctx)
	if err != nil {
		return 0, err
	}
	search := strings.ToLower(strings.TrimSpace(p.Query.Get("q")))
	vips = slices.DeleteFunc(vips, func(v ctrl.VIPStatus) bool {
		return !strings.Contains(strings.ToLower(v.Key().String()+" "+v.Origin), search)
	})
	health := func(v ctrl.VIPStatus) float64 { return float64(v.Healthy+1) / float64(len(v.Backends)+1) }
	slices.SortStableFunc(vips, func(a, b ctrl.VIPStatus) int { return cmp.Compare(health(a), health(b)) })
	p.Rows = vips[:min(len(vips), maxRows)]
	p.Omitted = len(vips) - len(p.Rows)

	byReason := make(map[string]uint64)
	for _, w := range p.Workers {
		for reason, n := range w.Drops {
			byReason[reason] += n
		}
	}
	p.Drops = ranked(byReason)
	p.Graphs = graphs(c.history.of(wholeAppliance), "received", "sent", recordsVIPs(p.Status))
	return http.StatusOK, nil
}

func (c *console) vip(ctx context.Context, p *page) (int, error) {
	vips, err := c.appliance.VIPs(ctx)
	if err != nil {
		return 0, err
	}
	name := p.Query.Get("name")
	i := slices.IndexFunc(vips, func(v ctrl.VIPStatus) bool { return v.Key().String() == name })
	if i < 0 {
		p.Error = fmt.Sprintf("There is no VIP %.80q.", name)
		return http.StatusNotFound, nil
	}
	p.VIP = &vips[i]
	p.Drops = ranked(p.VIP.Drops)
	for _, b := range p.VIP.Backends {
		p.Opened += b.FlowsOpened
	}
	if recordsVIPs(p.Status) {
		p.Graphs = graphs(c.history.of(name), "in", "out", true)
	}
	return http.StatusOK, nil
}

func (c *console) explain(ctx context.Context, p *page) (int, error) {
	if !p.Query.Has("client") {
		return http.StatusOK, nil
	}
	client, vip, err := admin.ParseFlow(p.Query)
	if err != nil {
		p.Error = err.Error()
		return http.StatusBadRequest, nil //nolint:nilerr // the form shows it
	}
	p.Explanation, err = c.appliance.Explain(ctx, client, vip)
	return http.StatusOK, err
}

// ranked lists the reasons that have occurred, the most frequent first.
func ranked(byReason map[string]uint64) (list []drop) {
	for reason, n := range byReason {
		if n > 0 {
			list = append(list, drop{Reason: reason, Count: n})
		}
	}
	slices.SortFunc(list, func(a, b drop) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Reason, b.Reason))
	})
	for i := range list {
		list[i].Most = list[0].Count
	}
	return list
}
