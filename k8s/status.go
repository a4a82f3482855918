package k8s

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

// Status says how well a Source follows its cluster.
type Status struct {
	Server    string `json:"server"`
	Connected bool   `json:"connected"`
	// Current is when the model was last known to be the cluster's.
	Current  time.Time `json:"current,omitzero"`
	Services int       `json:"services"`
	// Faults make the appliance unready, and Warnings do not. Neither stops it forwarding.
	Faults   []string           `json:"faults,omitempty"`
	Warnings []string           `json:"warnings,omitempty"`
	Problems []v1alpha1.Problem `json:"problems,omitempty"`
}

// link is the state of the connection to the API server.
type link struct {
	log *slog.Logger

	mu       sync.Mutex
	troubles map[string]trouble   // by resource and selector
	refusals map[string]time.Time // when they began
	live     bool
	current  time.Time
	services int
	problems []v1alpha1.Problem
}

type trouble struct {
	message string
	effect  effect
}

type effect int

const (
	harmless effect = iota
	cutOff          // the model grows old
	refused         // likewise, until somebody acts
)

// attempted records how a request went, and reports whether that differs from last time.
func (l *link) attempted(verb, resource, selector string, custom bool, err error) bool {
	var t trouble
	watch := resource + " " + selector
	err = withoutURL(err)
	l.mu.Lock()
	defer l.mu.Unlock()
	starting := l.starting(watch, apierrors.IsUnauthorized(err) || apierrors.IsForbidden(err))
	switch {
	case err == nil:
	case custom && apierrors.IsNotFound(err):
		t = trouble{fmt.Sprintf("%s are disabled: the CRD is not installed; apply the chart's crds folder", strings.TrimSuffix(resource, "/status")), harmless}
	case starting && apierrors.IsUnauthorized(err):
		t = trouble{"the API server does not accept the appliance's credentials: they are revoked, or it is starting", cutOff}
	case starting:
		t = trouble{"cannot reach the API server: it refuses requests, as it does while it starts", cutOff}
	case apierrors.IsUnauthorized(err):
		t = trouble{"the API server does not accept the appliance's credentials; renew its kubeconfig", refused}
	case apierrors.IsForbidden(err) && strings.Contains(err.Error(), "ValidatingAdmissionPolicy"): // which says what to do
		t = trouble{fmt.Sprintf("cannot report: %v", err), harmless}
	case apierrors.IsForbidden(err) && verb == "patch":
		t = trouble{fmt.Sprintf("cannot report: %v; grant create and patch, as the chart does", err), harmless}
	case apierrors.IsForbidden(err):
		t = trouble{fmt.Sprintf("the appliance may not %s %s, so no change is applied; grant list and watch, as the chart does: %v", verb, resource, err), refused}
	case verb == "patch" && apierrors.ReasonForError(err) != "":
		t = trouble{fmt.Sprintf("cannot report: %v", err), harmless}
	default:
		t = trouble{fmt.Sprintf("cannot reach the API server: %v", err), cutOff}
	}

	old, others := l.troubles[watch], slices.Collect(maps.Values(l.troubles))
	l.troubles[watch] = t
	switch {
	case t == old || t.effect == cutOff && slices.ContainsFunc(others, func(o trouble) bool { return o.effect == cutOff }):
	case t.message != "" && !slices.Contains(others, t):
		l.log.Warn(t.message)
	case old.effect != harmless && l.worst() == harmless:
		l.log.Info("following the cluster again")
	}
	l.confirm()
	return t != old
}

// withoutURL drops the part that differs every time.
func withoutURL(err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		return wrapped.Err
	}
	return err
}

// An API server refuses everybody for a moment, until it has read its roles.
const startTime = 3 * time.Second

// starting reports whether a refusal is too young to be believed.
func (l *link) starting(resource string, refusal bool) bool {
	if !refusal {
		delete(l.refusals, resource)
	} else if l.refusals[resource].IsZero() {
		l.refusals[resource] = time.Now()
	}
	return refusal && time.Since(l.refusals[resource]) < startTime
}

func (l *link) worst() (e effect) {
	for _, t := range l.troubles {
		e = max(e, t.effect)
	}
	return e
}

func (l *link) confirm() {
	if l.live && l.worst() == harmless {
		l.current = time.Now()
	}
}

func (l *link) locked(f func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	f()
}

func (l *link) forbidden() (is bool) {
	l.locked(func() { is = l.worst() == refused })
	return is
}

func (l *link) restored(saved time.Time) { l.locked(func() { l.current = saved }) }

func (l *link) synced() { l.locked(func() { l.live = true; l.confirm() }) }

func (l *link) serving(services int, problems []v1alpha1.Problem) {
	l.locked(func() { l.services, l.problems = services, problems })
}

// Status reads the current state.
func (s *Source) Status() Status {
	l := &s.link
	l.mu.Lock()
	defer l.mu.Unlock()
	status := Status{Server: s.server, Connected: l.live && l.worst() == harmless, Current: l.current, Services: l.services, Problems: l.problems}
	for _, resource := range slices.Sorted(maps.Keys(l.troubles)) {
		t, list := l.troubles[resource], &status.Warnings
		if t.effect == refused {
			list = &status.Faults
		}
		if t.message != "" && !slices.Contains(*list, t.message) {
			*list = append(*list, t.message)
		}
	}
	if l.current.IsZero() && len(status.Faults) == 0 {
		status.Faults = append(status.Faults, "the cluster has not been read yet, and there is no saved model")
	}
	if err := s.saver.failure.Load(); err != nil {
		status.Warnings = append(status.Warnings, *err)
	}
	return status
}
