package admin

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"time"

	"github.com/weir-lb/weir/ctrl"
)

// A DrainRequest takes a backend or the appliance out of service, or puts it back.
type DrainRequest struct {
	Backend Backend `json:"backend,omitzero"`
	Drained bool    `json:"drained"`
	Force   bool    `json:"force,omitempty"`
}

// ForAppliance reports whether r is about the appliance itself, as it is without a Backend.
func (r DrainRequest) ForAppliance() bool { return r.Backend == Backend{} }

// Drain returns the state as soon as the appliance has accepted the request.
func (c Client) Drain(ctx context.Context, request DrainRequest) (Status, error) {
	body, err := json.Marshal(request)
	if err != nil {
		return Status{}, err
	}
	return call[Status](ctx, c, http.MethodPut, drainRoute, body)
}

// DrainPollInterval is how often to ask how a drain is getting on.
const DrainPollInterval = 250 * time.Millisecond

// AwaitDeparture goes on from s until the appliance has withdrawn its routes, or is put back in service.
func (c Client) AwaitDeparture(ctx context.Context, s Status) (Status, error) {
	return c.pollWhile(ctx, s, DrainPollInterval, func(s Status) bool { return s.Drain == ctrl.Departing })
}

// AwaitDrainSync goes on from s until all connected peers have confirmed the backends' drains, or for two seconds.
func (c Client) AwaitDrainSync(ctx context.Context, s Status) (Status, error) {
	deadline := time.Now().Add(2 * time.Second)
	unconfirmed := func(p ctrl.SyncPeerStatus) bool { return p.DrainsDiffer && p.State == ctrl.SyncCurrent }
	return c.pollWhile(ctx, s, 10*time.Millisecond, func(s Status) bool {
		return slices.ContainsFunc(s.SyncPeers(), unconfirmed) && time.Now().Before(deadline)
	})
}

func (c Client) pollWhile(ctx context.Context, s Status, every time.Duration, wait func(Status) bool) (Status, error) {
	var err error
	for err == nil && wait(s) {
		time.Sleep(every)
		s, err = c.Status(ctx)
	}
	return s, err
}
