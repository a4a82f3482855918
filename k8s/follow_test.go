package k8s

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

// A story is a Source between a fake API server and a fake appliance.
type story struct {
	*testing.T
	source *Source

	mu        sync.Mutex
	items     map[string]string // the JSON of each resource's objects
	forbidden string            // a resource
	refusals  int
	vips      map[model.Key]bool
	owner     string // of any address that is probed
	probes    int
}

var lists = map[string]string{
	"services":       `"apiVersion": "v1", "kind": "ServiceList"`,
	"nodes":          `"apiVersion": "v1", "kind": "NodeList"`,
	"endpointslices": `"apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSliceList"`,
	"addresspools":   `"apiVersion": "rivora.zyvor.dev/v1alpha1", "kind": "AddressPoolList"`,
}

// ServeHTTP answers lists, and holds watches open in silence. The other CRDs are not installed.
func (s *story) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	resource := path.Base(r.URL.Path)
	w.Header().Set("Content-Type", "application/json")
	if r.URL.Query().Has("watch") {
		w.(http.Flusher).Flush()
		<-r.Context().Done()
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case resource == s.forbidden:
		s.refusals++
		w.WriteHeader(http.StatusForbidden)
	case lists[resource] == "":
		w.WriteHeader(http.StatusNotFound)
	default:
		_, _ = fmt.Fprintf(w, `{%s, "metadata": {"resourceVersion": "1"}, "items": [%s]}`, lists[resource],
			s.items[resource])
	}
}

func (s *story) ApplyCluster(_ context.Context, change model.Change) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, key := range change.Removed {
		delete(s.vips, key)
	}
	for _, v := range change.VIPs {
		s.vips[v.Key] = true
	}
	return nil
}

func (s *story) Describe(context.Context) (v1alpha1.Appliance, []string, error) {
	return v1alpha1.Appliance{}, nil, errors.New("this appliance has nothing to report")
}

func (s *story) ProbeAddresses(_ context.Context, probes []model.AddressProbe) (map[netip.Addr]string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.probes++
	return map[netip.Addr]string{probes[0].Addr: s.owner}, nil
}

// newStory has one Service with one port, whose status also has the given conditions.
func newStory(t *testing.T, conditions string) *story {
	return &story{T: t, items: map[string]string{
		"addresspools": `{"metadata": {"name": "lan"}, "spec": {"addresses": ["192.0.2.100"]}}`,
		"services": `{"metadata": {"namespace": "shop", "name": "web"},
			"spec": {"type": "LoadBalancer", "ports": [{"port": 80, "protocol": "TCP"}]},
			"status": {"conditions": [{"type": "rivora.zyvor.dev/Forwarding", "reason": "Pods"}` + conditions + `],
				"loadBalancer": {"ingress": [{"ip": "192.0.2.100", "ports": [{"port": 80, "protocol": "TCP"}]}]}}}`,
	}}
}

// start runs a Source for an appliance that has no VIP yet.
func (s *story) start(stateDir string) {
	server := httptest.NewServer(s)
	s.Cleanup(server.Close)
	kubeconfig := filepath.Join(s.TempDir(), "kubeconfig")
	text := `{apiVersion: v1, kind: Config, current-context: a, contexts: [{name: a, context: {cluster: a}}],
		clusters: [{name: a, cluster: {server: "` + server.URL + `"}}]}`
	if err := os.WriteFile(kubeconfig, []byte("---\n"+text), 0o600); err != nil {
		s.Fatal(err)
	}
	source, err := New(Options{
		Kubeconfig: kubeconfig,
		Namespace:  "weir",
		StateDir:   stateDir,
		Log:        slog.New(slog.DiscardHandler),
	})
	if err != nil {
		s.Fatal(err)
	}
	s.Cleanup(source.Close)
	s.source = source
	s.vips = make(map[model.Key]bool)
	if err := source.Start(s, Settings{Timing: model.DefaultTiming()}); err != nil {
		s.Fatal(err)
	}
}

func (s *story) locked(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

// waitFor calls holds with the story locked.
func (s *story) waitFor(what string, holds func() bool) {
	s.Helper()
	err := wait.PollUntilContextTimeout(s.Context(), 5*time.Millisecond, time.Minute, true,
		func(context.Context) (bool, error) {
			s.mu.Lock()
			defer s.mu.Unlock()
			return holds(), nil
		})
	if err != nil {
		s.Fatalf("waiting for %s: %+v", what, s.source.Status())
	}
}

func TestTheSavedModelStaysWhileAWatchIsForbidden(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	first := newStory(t, "")
	first.start(dir)
	first.waitFor("the VIP", func() bool { return len(first.vips) == 1 })
	first.source.Close()

	// New settings have every Service translated again, as soon as the watches allow it.
	s := newStory(t, "")
	s.forbidden = "services"
	s.start(dir)
	s.source.Configure(Settings{Timing: model.DefaultTiming()})
	s.waitFor("a second refusal", func() bool { return s.refusals > 1 })
	s.locked(func() {
		if len(s.vips) != 1 {
			t.Error("the saved VIP is gone")
		}
		s.forbidden = ""
		s.items["services"] = ""
	})
	s.waitFor("the deleted Service to go", func() bool { return len(s.vips) == 0 })
}

func TestANewAddressIsServedOnlyOnceItIsFoundFree(t *testing.T) {
	t.Parallel()
	s := newStory(t, `, {"type": "rivora.zyvor.dev/Probing", "message": "192.0.2.100"}`)
	s.owner = "a printer"
	s.start(t.TempDir())
	s.waitFor("a probe", func() bool { return s.probes > 0 || len(s.vips) > 0 })
	s.locked(func() {
		if len(s.vips) > 0 {
			t.Error("the printer's address is served")
		}
		s.owner = ""
	})
	s.waitFor("the VIP", func() bool { return len(s.vips) == 1 })
}
