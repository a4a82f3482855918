package ctrl

import (
	"context"
	"slices"
	"time"

	"github.com/weir-lb/weir/ctrl/internal/vrrp"
)

// A successor's timer runs for less than one interval. Forwarding goes on meanwhile, but not for ever.
const longestHandover = time.Second

// Resign gives up all roles for good, and returns once others have taken them, or should have. Close does so too.
func (c *Controller) Resign() {
	var (
		held  []vrrp.Key
		limit time.Duration
	)
	_ = c.ask(context.Background(), func() { // it fails once all is stopped
		for key, s := range c.roles.router.Status() {
			if s.State == vrrp.Master && !c.leaving {
				held, limit = append(held, key), max(limit, c.roles.specs[key].Interval)
			}
		}
		c.leaving = true
	})
	for deadline := time.Now().Add(min(limit, longestHandover)); len(held) > 0 && time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		status := c.roles.router.Status()
		if held = slices.DeleteFunc(held, func(key vrrp.Key) bool { return status[key].Master.IsValid() }); len(held) == 0 {
			time.Sleep(stragglerTime)
		}
	}
}

// Neighbours send the old way for a moment after a successor has spoken.
const stragglerTime = 100 * time.Millisecond
