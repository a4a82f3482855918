// Package admin is both ends of the API on the appliance's Unix socket. Whoever
// can open the state folder may use it. The console serves the part that only reads.
package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/weir-lb/weir/ctrl"
	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/fastpath"
)

const (
	statusRoute  = "/v1/status"
	vipsRoute    = "/v1/vips"
	flowsRoute   = "/v1/flows"
	explainRoute = "/v1/explain"
	drainRoute   = "/v1/drain"
	reloadRoute  = "/v1/reload"
	captureRoute = "/v1/capture"
)

func socketPath(stateDir string) string { return filepath.Join(stateDir, "weir.sock") }

// A DrainRequest takes a backend out of service, or puts it back. With the zero Backend, it is for the appliance.
type DrainRequest struct {
	Backend Backend `json:"backend,omitzero"`
	Drained bool    `json:"drained"`
	Force   bool    `json:"force,omitempty"`
}

// An Appliance is what the API serves.
type Appliance interface {
	Status(context.Context) (Status, error)
	VIPs(context.Context) ([]ctrl.VIPStatus, error)
	Flows(filter fastpath.Filter, limit int) (ctrl.Flows, error)
	Explain(ctx context.Context, client netip.AddrPort, vip model.Key) (ctrl.Explanation, error)
	Drain(context.Context, DrainRequest) error
	Reload(context.Context) error
	Capture(ctx context.Context, spec fastpath.CaptureSpec, read func(*fastpath.Capture)) error
}

// Listen opens the socket, in place of any that a killed process left. The caller must hold the folder's lock.
func Listen(stateDir string) (net.Listener, error) {
	path := socketPath(stateDir)
	if most := len(unix.RawSockaddrUnix{}.Path) - 1; len(path) > most {
		return nil, fmt.Errorf("%s: a socket's path can have only %d bytes; choose a shorter state folder", path, most)
	}
	_ = os.Remove(path) // Listen says so if it is still there
	return net.Listen("unix", path)
}

// The number of flows in one answer.
const (
	DefaultFlows = 1000
	MaxFlows     = 100_000
)

// ReadOnly serves the part of the API that changes nothing, and shows no packet's content.
func ReadOnly(a Appliance) *http.ServeMux {
	mux := http.NewServeMux()
	mux.Handle("GET "+statusRoute, serveJSON(a.Status))
	mux.Handle("GET "+vipsRoute, serveJSON(a.VIPs))
	mux.HandleFunc("GET "+flowsRoute, func(w http.ResponseWriter, r *http.Request) {
		q := query{values: r.URL.Query()}
		if filter, limit := q.filter(), cmp.Or(q.number("limit", MaxFlows), DefaultFlows); q.err() != nil {
			http.Error(w, q.err().Error(), http.StatusBadRequest)
		} else {
			serveJSON(func(context.Context) (ctrl.Flows, error) { return a.Flows(filter, limit) })(w, r)
		}
	})
	mux.HandleFunc("GET "+explainRoute, func(w http.ResponseWriter, r *http.Request) {
		if client, vip, err := ParseFlow(r.URL.Query()); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
		} else {
			serveJSON(func(ctx context.Context) (ctrl.Explanation, error) { return a.Explain(ctx, client, vip) })(w, r)
		}
	})
	return mux
}

// Handler serves the whole API.
func Handler(a Appliance) http.Handler {
	mux := ReadOnly(a)
	mux.Handle("GET "+captureRoute, serveCapture(a))
	mux.HandleFunc("PUT "+drainRoute, func(w http.ResponseWriter, r *http.Request) {
		var request DrainRequest
		if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 1024)).Decode(&request); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
		} else if err := a.Drain(r.Context(), request); err != nil {
			http.Error(w, err.Error(), http.StatusConflict)
		} else {
			serveJSON(a.Status)(w, r)
		}
	})
	mux.HandleFunc("POST "+reloadRoute, func(w http.ResponseWriter, r *http.Request) {
		if err := a.Reload(r.Context()); err != nil {
			http.Error(w, err.Error(), http.StatusConflict)
		} else {
			serveJSON(a.Status)(w, r)
		}
	})
	return mux
}

type answer interface {
	Status | []ctrl.VIPStatus | ctrl.Flows | ctrl.Explanation
}

func serveJSON[A answer](read func(context.Context) (A, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		a, err := read(r.Context())
		if err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(a) // the client has gone
	}
}
