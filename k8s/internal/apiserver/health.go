package apiserver

import (
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// An API server refuses everybody for a moment after it starts, until it has read its roles.
const startTime = 3 * time.Second

// Health sums up how the latest requests went. Its methods may be called from any goroutine.
type Health struct {
	log     *slog.Logger
	changed func()

	mu           sync.Mutex
	failures     map[string]failure   // by resource and selector
	refusedSince map[string]time.Time // likewise
	synced       bool                 // the cluster has been read once
	current      time.Time
}

// NewHealth returns a Health that calls changed, which must not block, when a request goes otherwise than last time.
func NewHealth(log *slog.Logger, changed func()) *Health {
	return &Health{
		log:          log,
		changed:      changed,
		failures:     make(map[string]failure),
		refusedSince: make(map[string]time.Time),
	}
}

// A Request says what was asked of the API server.
type Request struct {
	Verb, Resource, Selector string
	Custom                   bool // the resource needs a CRD
}

// The zero failure is a success.
type failure struct {
	message  string
	severity severity
}

type severity int

const (
	harmless    severity = iota
	unreachable          // the model grows old
	refused              // likewise, until somebody acts
)

// Record notes the outcome of a request, and logs it if it is new.
func (h *Health) Record(r Request, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	key := r.Resource + " " + r.Selector
	if !apierrors.IsUnauthorized(err) && !apierrors.IsForbidden(err) {
		delete(h.refusedSince, key)
	} else if h.refusedSince[key].IsZero() {
		h.refusedSince[key] = time.Now()
	}
	since, isRefusal := h.refusedSince[key]
	starting := isRefusal && time.Since(since) < startTime
	next := classify(r, WithoutURL(err), starting)

	old := h.failures[key]
	before := slices.Collect(maps.Values(h.failures))
	h.failures[key] = next
	h.touch()
	if next == old {
		return
	}
	wasUnreachable := slices.ContainsFunc(before, func(f failure) bool { return f.severity == unreachable })
	switch {
	case next.severity == unreachable && wasUnreachable: // one line for an outage, and not one for each watch
	case next.message != "" && !slices.Contains(before, next):
		h.log.Warn(next.message)
	case old.severity != harmless && h.worst() == harmless:
		h.log.Info("following the cluster again")
	}
	h.changed()
}

// classify says what an error means for the appliance. Starting says that a refusal is too young to be believed.
func classify(r Request, err error, starting bool) failure {
	fail := func(s severity, format string, args ...any) failure { return failure{fmt.Sprintf(format, args...), s} }
	switch {
	case err == nil:
		return failure{}
	case r.Custom && apierrors.IsNotFound(err):
		return fail(harmless, "%s are disabled: the CRD is not installed; apply the chart's crds folder",
			strings.TrimSuffix(r.Resource, "/status"))
	case starting && apierrors.IsUnauthorized(err):
		return fail(unreachable,
			"the API server does not accept the appliance's credentials: they are revoked, or it is starting")
	case starting:
		return fail(unreachable, "cannot reach the API server: it refuses requests, as it does while it starts")
	case apierrors.IsUnauthorized(err):
		return fail(refused, "the API server does not accept the appliance's credentials; renew its kubeconfig")
	case apierrors.IsForbidden(err) && strings.Contains(err.Error(), "ValidatingAdmissionPolicy"):
		return fail(harmless, "cannot report: %v", err) // the policy's message says what to do
	case apierrors.IsForbidden(err) && r.Verb == "patch":
		return fail(harmless, "cannot report: %v; grant create and patch, as the chart does", err)
	case apierrors.IsForbidden(err):
		return fail(refused, "the appliance may not %s %s, so no change is applied; grant list and watch, "+
			"as the chart does: %v", r.Verb, r.Resource, err)
	case r.Verb == "patch" && apierrors.ReasonForError(err) != "":
		return fail(harmless, "cannot report: %v", err)
	}
	return fail(unreachable, "cannot reach the API server: %v", err)
}

func (h *Health) worst() (s severity) {
	for _, f := range h.failures {
		s = max(s, f.severity)
	}
	return s
}

func (h *Health) connected() bool { return h.synced && h.worst() == harmless }

// touch notes that the model is the cluster's as of now, if it is.
func (h *Health) touch() {
	if h.connected() {
		h.current = time.Now()
	}
}

// Refused reports whether the API server refuses the appliance's credentials, or one of its watches.
func (h *Health) Refused() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.worst() == refused
}

// Restored notes that the appliance serves a model which was the cluster's when it was saved.
func (h *Health) Restored(saved time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.current = saved
}

// Synced notes that the appliance has applied all that its watches have delivered.
func (h *Health) Synced() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.synced = true
	h.touch()
}

// Status is a Health at one moment.
type Status struct {
	Connected bool
	// Current is when the model was last known to be the cluster's.
	Current time.Time
	// Faults make the appliance unready, and Warnings do not.
	Faults, Warnings []string
}

// Status lists each message once.
func (h *Health) Status() Status {
	h.mu.Lock()
	defer h.mu.Unlock()
	s := Status{Connected: h.connected(), Current: h.current}
	for _, key := range slices.Sorted(maps.Keys(h.failures)) {
		f := h.failures[key]
		list := &s.Warnings
		if f.severity == refused {
			list = &s.Faults
		}
		if f.message != "" && !slices.Contains(*list, f.message) {
			*list = append(*list, f.message)
		}
	}
	if h.current.IsZero() && len(s.Faults) == 0 {
		s.Faults = append(s.Faults, "the cluster has not been read yet, and there is no saved model")
	}
	return s
}
