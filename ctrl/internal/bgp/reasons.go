package bgp

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"strings"

	"github.com/osrg/gobgp/v4/api"
	"github.com/osrg/gobgp/v4/pkg/apiutil"
	wire "github.com/osrg/gobgp/v4/pkg/packet/bgp"
)

// A logHandler reads GoBGP's log, which is the only place where it says why a session does not come up.
type logHandler struct {
	*sessionLog
	attrs []slog.Attr
}

func (logHandler) Enabled(context.Context, slog.Level) bool { return true }
func (l logHandler) WithGroup(string) slog.Handler          { return l }

func (l logHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return logHandler{l.sessionLog, slices.Concat(l.attrs, attrs)}
}

func (l logHandler) Handle(_ context.Context, r slog.Record) error {
	explain, known := explanations[r.Message]
	if !known && r.Level < slog.LevelError {
		return nil
	}
	fields := make(fields)
	for _, a := range l.attrs {
		fields[a.Key] = a.Value
	}
	for a := range r.Attrs {
		fields[a.Key] = a.Value
	}
	if !known {
		l.log.Error("GoBGP: "+r.Message, "error", fields["Error"])
		return nil
	}
	for _, key := range []string{"Key", "Peer"} {
		if peer, err := netip.ParseAddr(fields[key].String()); err == nil {
			l.write(peer, func(h *history) { l.fail(peer, h, explain(fields, h)) })
		}
	}
	return nil
}

type fields map[string]slog.Value

// GoBGP does not pass on a notification that comes before the session is up.
const (
	refusedConnection = "the peer turned the connection away; check that it has our address as a neighbour"
	refusedOpen       = "the peer refused our OPEN; check which AS number it expects of us, and that the router ids differ"
)

var explanations = map[string]func(fields, *history) string{
	"failed to connect":             whyNoConnection,
	"sent notification":             whyWeEnded,
	"received notification":         func(f fields, _ *history) string { return "the peer ended it: " + f.notification() },
	"outgoing connection IO error":  func(fields, *history) string { return refusedConnection },
	"Expired":                       func(fields, *history) string { return "BFD: the peer has stopped answering" },
	"Remote peer signaled BFD down": func(fields, *history) string { return "BFD: the peer says that it is down" },
}

func whyNoConnection(f fields, h *history) string {
	switch cause := f["Error"].String(); {
	case strings.Contains(cause, "timeout") && h.password:
		return "no answer; check the password, which the peer must have too, and the way to it"
	case strings.Contains(cause, "timeout"):
		return "no answer; check the way to the peer, and whether it wants a password"
	case strings.Contains(cause, "refused"):
		return "connection refused; have the peer listen for this neighbour"
	case strings.Contains(cause, "no route to host"):
		return "no route to host; check the link or, if the peer is beyond a router, set multihop"
	default:
		return strings.TrimSpace(cause[strings.LastIndex(cause, ":")+1:]) // without the ports, which differ every time
	}
}

func whyWeEnded(f fields, h *history) string {
	switch code, subcode := f.number("Code"), f.number("Subcode"); {
	case code == wire.BGP_ERROR_OPEN_MESSAGE_ERROR && subcode == wire.BGP_ERROR_SUB_BAD_PEER_AS:
		return "the peer is in another AS; correct its asn"
	case code == wire.BGP_ERROR_CEASE && subcode == wire.BGP_ERROR_SUB_PEER_DECONFIGURED:
		return "" // the last word of the session before
	case code == wire.BGP_ERROR_FSM_ERROR && !h.up:
		return refusedConnection
	}
	return "Weir ended it: " + f.notification()
}

func (f fields) number(key string) (n uint8) {
	_, _ = fmt.Sscan(f[key].String(), &n) // zero has a name too
	return n
}

func (f fields) notification() string {
	text := wire.NewNotificationErrorCode(f.number("Code"), f.number("Subcode")).String()
	if said, ok := f["Communicated-Reason"]; ok && said.String() != "" {
		text += fmt.Sprintf(": %.130q", said.String())
	}
	return text
}

func whyDown(state apiutil.PeerState) string {
	switch state.DisconnectReason {
	case api.PeerState_DISCONNECT_REASON_READ_FAILED, api.PeerState_DISCONNECT_REASON_WRITE_FAILED:
		return "the connection was closed"
	case api.PeerState_DISCONNECT_REASON_GRACEFUL_RESTART:
		return "the connection was lost; the peer's routes are kept while it restarts"
	}
	return cmp.Or(state.DisconnectMessage, "the session ended")
}
