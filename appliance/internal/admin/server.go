// Package admin is both ends of the API on the appliance's Unix socket. Whoever
// can open the state folder may use it.
package admin

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weir-lb/weir/ctrl"
	"github.com/weir-lb/weir/k8s"
)

const (
	statusRoute = "/v1/status"
	vipsRoute   = "/v1/vips"
	drainRoute  = "/v1/drain"
)

func socketPath(stateDir string) string { return filepath.Join(stateDir, "weir.sock") }

// Status is the controller's, with what only the process knows.
type Status struct {
	Name            string            `json:"name"`
	Labels          map[string]string `json:"labels,omitempty"`
	Version         string            `json:"version"`
	Started         time.Time         `json:"started"`
	Config          ConfigStatus      `json:"config"`
	Kubernetes      *k8s.Status       `json:"kubernetes,omitempty"`
	DrainedBackends []Backend         `json:"drainedBackends,omitempty"`
	// These count the flow log's lines, and those that could not be written.
	FlowRecords          uint64 `json:"flowRecords"`
	FlowRecordsUnwritten uint64 `json:"flowRecordsUnwritten"`
	ctrl.Status
}

// Drains reports whether b is drained, by itself or with all of its address.
func (s Status) Drains(b Backend) bool {
	return slices.ContainsFunc(s.DrainedBackends, func(drained Backend) bool { return drained.Covers(b) })
}

// Sessions counts the established ones.
func (s Status) Sessions() (n int) {
	for _, p := range s.Peers {
		if p.State == ctrl.PeerEstablished {
			n++
		}
	}
	return n
}

// A DrainRequest takes a backend out of service, or puts it back. With the zero Backend, it is for the appliance.
type DrainRequest struct {
	Backend Backend `json:"backend,omitzero"`
	Drained bool    `json:"drained"`
	Force   bool    `json:"force,omitempty"`
}

// ConfigStatus says which file is in force.
type ConfigStatus struct {
	File    string    `json:"file"`
	Applied time.Time `json:"applied,omitzero"`
	// Reloads counts attempts, and Error says why the last one changed nothing.
	Reloads int    `json:"reloads"`
	Error   string `json:"error,omitempty"`
}

// An Appliance is what the API serves.
type Appliance interface {
	Status(context.Context) (Status, error)
	VIPs(context.Context) ([]ctrl.VIPStatus, error)
	Drain(context.Context, DrainRequest) error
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

// Handler serves the API.
func Handler(a Appliance) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET "+statusRoute, serveJSON(a.Status))
	mux.Handle("GET "+vipsRoute, serveJSON(a.VIPs))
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
	return mux
}

type answer interface{ Status | []ctrl.VIPStatus }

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
