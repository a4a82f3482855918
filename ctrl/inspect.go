package ctrl

import (
	"context"
	"errors"

	"github.com/weir-lb/weir/fastpath"
)

// Flows is part of the flow table.
type Flows struct {
	Matched int              `json:"matched"`
	Flows   []fastpath.Entry `json:"flows"`
}

// Flows returns the first so many that a filter picks. It reads the whole table, so the control goroutine has no part in it.
func (c *Controller) Flows(filter fastpath.Filter, limit int) (Flows, error) {
	c.reading.RLock()
	defer c.reading.RUnlock()
	select {
	case <-c.stopped:
		return Flows{}, ErrStopped
	default:
	}
	f := Flows{Flows: []fastpath.Entry{}}
	for e := range c.forwarder.Entries(filter) {
		if f.Matched++; f.Matched <= limit {
			f.Flows = append(f.Flows, e)
		}
	}
	return f, nil
}

// Capture runs one for as long as read does.
func (c *Controller) Capture(ctx context.Context, spec fastpath.CaptureSpec, read func(*fastpath.Capture)) (err error) {
	var capture *fastpath.Capture
	if stopped := c.ask(ctx, func() { capture, err = c.forwarder.StartCapture(spec) }); stopped != nil || err != nil {
		return errors.Join(stopped, err)
	}
	read(capture)
	_ = c.ask(context.WithoutCancel(ctx), func() { err = c.forwarder.StopCapture() }) // or else closing the Forwarder does
	return err
}
