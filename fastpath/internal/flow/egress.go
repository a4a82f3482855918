package flow

import "github.com/weir-lb/weir/fastpath/internal/packet"

// IsEgress reports whether a flow with these tuples leaves through the gateway: only its source is translated.
func IsEgress(status Status, client, reply *packet.Tuple) bool {
	return status.Action() == FullNAT && client.Dst() == reply.Src()
}
