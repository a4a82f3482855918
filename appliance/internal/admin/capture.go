package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/weir-lb/weir/fastpath"
)

// MaxSnap is a snap length that holds any frame whole.
const MaxSnap = 16384

// A reader that has been suspended must not slow the workers for ever.
const captureWriteTimeout = time.Minute

// A Captured is one line of a capture's stream.
type Captured struct {
	fastpath.CapturedPacket
	Missed uint64 `json:"missed,omitempty"` // so far
}

func (s server) capture(w http.ResponseWriter, r *http.Request) {
	q := query{values: r.URL.Query()}
	spec := fastpath.CaptureSpec{
		Filter:    q.filter(),
		Snap:      cmp.Or(q.number("snaplen", MaxSnap), MaxSnap),
		OnlyDrops: param(&q, "drops", strconv.ParseBool),
	}
	if err := q.err(); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	stream := func(c *fastpath.Capture) { _ = streamCapture(r.Context(), w, c) } // an error means that the client has gone
	if err := s.appliance.Capture(r.Context(), spec, stream); err != nil {
		http.Error(w, err.Error(), http.StatusConflict)
	}
}

func streamCapture(ctx context.Context, w http.ResponseWriter, c *fastpath.Capture) error {
	conn := http.NewResponseController(w)
	if err := conn.SetReadDeadline(time.Time{}); err != nil {
		return err
	}
	encoder := json.NewEncoder(w)
	for {
		if len(c.Packets()) == 0 {
			if err := conn.Flush(); err != nil {
				return err
			}
		}
		select {
		case <-ctx.Done():
			return nil
		case packet := <-c.Packets():
			if err := conn.SetWriteDeadline(time.Now().Add(captureWriteTimeout)); err != nil {
				return err
			}
			if err := encoder.Encode(Captured{packet, c.Missed()}); err != nil {
				return err
			}
		}
	}
}

// A Stream is a running capture.
type Stream struct {
	io.Closer
	decoder *json.Decoder
}

// Capture returns once the appliance has begun a capture, which lasts until ctx ends.
func (c Client) Capture(ctx context.Context, params url.Values) (Stream, error) {
	body, err := c.send(ctx, http.MethodGet, captureRoute+"?"+params.Encode(), nil)
	return Stream{body, json.NewDecoder(body)}, err
}

// Next waits for a packet.
func (s Stream) Next() (c Captured, err error) {
	err = s.decoder.Decode(&c)
	return c, err
}
