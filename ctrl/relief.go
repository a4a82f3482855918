package ctrl

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/weir-lb/weir/ctrl/internal/vrrp"
)

const (
	// Another master speaks within one interval, and gets this much longer on a busy machine.
	reliefMargin = time.Second
	// The operator waits meanwhile.
	longestRelief = 8 * time.Second
	reliefPoll    = 5 * time.Millisecond
)

// OfferHandover finds out whether others would carry the traffic if this appliance were drained, and says why not. VRRP's
// backups are silent, so it offers its roles, and keeps each until that is taken. The offer stands until EndHandover.
func (c *Controller) OfferHandover(ctx context.Context) error {
	var (
		before  map[vrrp.Key]vrrp.Status
		limit   time.Duration
		refusal error
	)
	err := c.ask(ctx, func() {
		before = c.roles.router.Status()
		maps.DeleteFunc(before, func(_ vrrp.Key, s vrrp.Status) bool { return s.State == vrrp.Idle })
		if len(before) == 0 || len(c.routing.peers) > 0 {
			refusal = c.checkPeersServe()
		}
		for key := range before {
			limit = max(limit, c.roles.specs[key].Interval)
		}
		c.yielding = refusal == nil
	})
	if err != nil || refusal != nil {
		return errors.Join(err, refusal)
	}
	return c.awaitSuccessors(before, min(limit+reliefMargin, longestRelief))
}

// EndHandover has the appliance stand for its roles again, unless it has been drained meanwhile.
func (c *Controller) EndHandover() {
	_ = c.ask(context.Background(), func() { c.yielding = false }) // it fails once all is stopped
}

// checkPeersServe has nothing against an appliance without peers, of which it cannot know whether it is alone.
func (c *Controller) checkPeersServe() error {
	sync := c.syncer.Status()
	if sync == nil || len(sync.Peers) == 0 || slices.ContainsFunc(sync.Peers, func(p SyncPeerStatus) bool { return p.Serving }) {
		return nil
	}
	return errors.New("this is the last serving appliance: its peers are down, drained or not ready")
}

// awaitSuccessors waits until another master has spoken in each of some groups.
func (c *Controller) awaitSuccessors(before map[vrrp.Key]vrrp.Status, limit time.Duration) error {
	for deadline := time.Now().Add(limit); len(before) > 0; time.Sleep(reliefPoll) {
		now := c.roles.router.Status()
		maps.DeleteFunc(before, func(key vrrp.Key, was vrrp.Status) bool {
			return now[key].State != vrrp.Master && now[key].Heard > was.Heard
		})
		for key := range before {
			if time.Now().After(deadline) {
				return fmt.Errorf("this is the last serving appliance: no other has taken over VRRP group %d", key.ID)
			}
		}
	}
	return nil
}
