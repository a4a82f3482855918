package spec

import (
	"cmp"
	"strings"
	"time"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

// A health check may be a tenant's. It must neither make the appliance a source of floods, nor tie up its sockets.
const (
	minInterval = time.Second
	maxTimeout  = 10 * time.Second
)

// HealthCheck leaves the type empty if spec names none. Timing fills what it leaves out.
func (r *Reader) HealthCheck(spec *v1alpha1.HealthCheck, timing model.Timing) *model.HealthCheck {
	h := &model.HealthCheck{
		Type: model.ProbeType(Word(spec.Type)), Port: uint16(spec.Port), Path: strings.TrimSpace(spec.Path),
		Host: strings.TrimSpace(spec.Host), Service: strings.TrimSpace(spec.Service),
		Send:   Parse(r, "healthCheck.send", spec.Send, model.ParsePayload),
		Expect: Parse(r, "healthCheck.expect", spec.Expect, model.ParsePayload),
		Timing: model.Timing{
			Interval: r.Duration("healthCheck.interval", spec.Interval, timing.Interval, minInterval, time.Hour),
			Timeout: r.Duration("healthCheck.timeout", spec.Timeout, timing.Timeout, time.Millisecond,
				maxTimeout),
			FailThreshold:    cmp.Or(int(spec.FailThreshold), timing.FailThreshold),
			SuccessThreshold: cmp.Or(int(spec.SuccessThreshold), timing.SuccessThreshold),
		},
	}
	if spec.ExpectStatus != nil {
		h.ExpectStatus = Parse(r, "healthCheck.expectStatus", spec.ExpectStatus.String(), model.ParseStatusRange)
	}
	if h.Type == model.ProbeNone && *spec != (v1alpha1.HealthCheck{Type: spec.Type}) {
		r.Add("healthCheck.type", "is none, so the other fields have no use; remove them")
	} else {
		r.AddAll(h.WithDefaults(model.TCP).Validate())
	}
	return h
}
