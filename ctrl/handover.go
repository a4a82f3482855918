package ctrl

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weir-lb/weir/ctrl/internal/flowsync"
	"github.com/weir-lb/weir/ctrl/internal/ha"
	"github.com/weir-lb/weir/ctrl/internal/vrrp"
)

const (
	handoverPoll = 5 * time.Millisecond
	// Neighbours send the old way for a moment after a successor has spoken.
	stragglerTime = 100 * time.Millisecond
)

// OfferHandover finds out whether others would carry the traffic if this appliance were drained, and says why not.
// It offers its VRRP roles, and keeps each until that is taken. The offer stands until EndHandover.
func (c *Controller) OfferHandover(ctx context.Context) error {
	var (
		handover *ha.Handover
		refusal  error
	)
	err := c.ask(ctx, func() {
		status := c.drivers.router.Status()
		handover = c.loop.ha.Offer(status)
		if len(handover.Remaining(status)) == 0 || c.loop.routes.ListsPeers() { // VRRP cannot tell, or not alone
			refusal = checkPeersServe(c.drivers.syncer.Status())
		}
		if refusal != nil {
			c.loop.ha.EndOffer()
		}
	})
	if err != nil || refusal != nil {
		return errors.Join(err, refusal)
	}
	left := c.await(handover)
	if len(left) > 0 {
		return fmt.Errorf("this is the last serving appliance: no other has taken over VRRP group %d", left[0].ID)
	}
	return nil
}

// EndHandover has the appliance stand for its roles again, unless it has been drained meanwhile.
func (c *Controller) EndHandover() {
	_ = c.ask(context.Background(), c.loop.ha.EndOffer) // it fails once all is stopped
}

// checkPeersServe has nothing against an appliance without peers, which cannot know whether it is alone.
func checkPeersServe(s *flowsync.Status) error {
	serving := func(p flowsync.PeerStatus) bool { return p.Serving }
	if s == nil || len(s.Peers) == 0 || slices.ContainsFunc(s.Peers, serving) {
		return nil
	}
	return errors.New("this is the last serving appliance: its peers are down, drained or not ready")
}

// Resign gives up all roles for good, and returns once others have taken them, or should have. Close does so too.
func (c *Controller) Resign() {
	var (
		handover *ha.Handover
		held     int
	)
	_ = c.ask(context.Background(), func() { // it fails once all is stopped
		status := c.drivers.router.Status()
		handover = c.loop.ha.Resign(status)
		held = len(handover.Remaining(status))
	})
	if held == 0 {
		return
	}
	left := c.await(handover)
	if len(left) == 0 {
		time.Sleep(stragglerTime)
	}
}

// await waits on the caller's goroutine, and returns the groups that nobody has taken over in time.
func (c *Controller) await(h *ha.Handover) []vrrp.Key {
	deadline := time.Now().Add(h.Limit)
	for {
		left := h.Remaining(c.drivers.router.Status())
		if len(left) == 0 || time.Now().After(deadline) {
			return left
		}
		time.Sleep(handoverPoll)
	}
}
