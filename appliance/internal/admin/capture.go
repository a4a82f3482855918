package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/weir-lb/weir/fastpath"
)

// MaxSnap holds any frame whole.
const MaxSnap = 16384

// A Captured is one line of a capture's stream.
type Captured struct {
	fastpath.Sighting
	Missed uint64 `json:"missed,omitempty"` // so far
}

func serveCapture(a Appliance) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		q := query{values: r.URL.Query()}
		spec := fastpath.CaptureSpec{Filter: q.filter(), Snap: cmp.Or(q.number("snaplen", MaxSnap), MaxSnap), OnlyDrops: param(&q, "drops", strconv.ParseBool)}
		if q.err() != nil {
			http.Error(w, q.err().Error(), http.StatusBadRequest)
			return
		}
		err := a.Capture(r.Context(), spec, func(c *fastpath.Capture) {
			conn, encoder := http.NewResponseController(w), json.NewEncoder(w)
			for err := conn.SetReadDeadline(time.Time{}); err == nil; {
				if len(c.Sightings()) == 0 && conn.Flush() != nil {
					return
				}
				select {
				case <-r.Context().Done():
					return
				case s := <-c.Sightings():
					// A reader that has been suspended must not slow the workers for ever.
					err = errors.Join(conn.SetWriteDeadline(time.Now().Add(time.Minute)), encoder.Encode(Captured{s, c.Missed()}))
				}
			}
		})
		if err != nil {
			http.Error(w, err.Error(), http.StatusConflict)
		}
	}
}

// A Stream is a running capture.
type Stream struct {
	io.Closer
	decoder *json.Decoder
}

// Capture returns once the appliance has begun one, which lasts until ctx ends.
func Capture(ctx context.Context, stateDir string, params url.Values) (Stream, error) {
	body, err := send(ctx, stateDir, http.MethodGet, captureRoute+"?"+params.Encode(), nil)
	return Stream{body, json.NewDecoder(body)}, err
}

// Next waits for a packet.
func (s Stream) Next() (c Captured, err error) {
	err = s.decoder.Decode(&c)
	return c, err
}
