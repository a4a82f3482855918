package apiserver

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestARefusalIsBelievedOnlyOnceAnAPIServerWouldHaveStarted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := NewHealth(slog.New(slog.DiscardHandler), func() {})
		h.Synced()
		expect := func(when string, err error, want string) {
			t.Helper()
			h.Record(Request{Verb: "list", Resource: "services"}, err)
			s := h.Status()
			got := fmt.Sprintf("connected=%t refused=%t faults=%d", s.Connected, h.Refused(), len(s.Faults))
			if got != want {
				t.Fatalf("%s: got %s, want %s", when, got, want)
			}
		}
		forbidden := apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no role"))
		expect("at first", forbidden, "connected=false refused=false faults=0")
		time.Sleep(startTime)
		expect("later", forbidden, "connected=false refused=true faults=1")
		expect("once it is granted", nil, "connected=true refused=false faults=0")
		expect("after a restart", forbidden, "connected=false refused=false faults=0")
	})
}

func TestAnOutageIsLoggedOnceForAllWatches(t *testing.T) {
	var log bytes.Buffer
	h := NewHealth(slog.New(slog.NewTextHandler(&log, nil)), func() {})
	resources := []string{"services", "nodes", "services"}
	for i, resource := range resources {
		h.Record(Request{Verb: "watch", Resource: resource}, fmt.Errorf("timeout %d", i))
	}
	for _, resource := range resources {
		h.Record(Request{Verb: "watch", Resource: resource}, nil)
	}
	lines := strings.Split(strings.TrimSpace(log.String()), "\n")
	if len(lines) != 2 || !strings.Contains(lines[0], "cannot reach") ||
		!strings.Contains(lines[1], "following the cluster again") {
		t.Fatal(log.String())
	}
}
