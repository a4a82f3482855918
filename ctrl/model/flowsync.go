package model

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
)

// FlowSync has appliances hold each other's flows. The zero FlowSync is off.
type FlowSync struct {
	Port uint16 // on which peers are served
	// Peers may include the appliance itself.
	Peers []netip.AddrPort
	// Key is what all of them share. While it is missing, Refusal says why.
	Key     Secret
	Refusal string
}

// The defaults and limits of flow sync.
const (
	DefaultSyncPort = 9874
	MaxSyncPeers    = 64
	maxSyncKey      = 16 << 10
	minSyncKey      = 32
)

// ParseSyncKey takes any secret that is long enough, such as a private key in PEM. How it is broken into
// lines does not matter.
func ParseSyncKey(s string) (Secret, error) {
	const advice = "; make one with 'openssl genpkey -algorithm ed25519'"
	key := strings.Join(strings.Fields(s), "")
	switch {
	case len(s) > maxSyncKey:
		return "", fmt.Errorf("is larger than the limit of %d KiB", maxSyncKey>>10)
	case len(key) < minSyncKey:
		return "", fmt.Errorf("has fewer than %d bytes%s", minSyncKey, advice)
	case strings.Contains(key, "-----BEGIN") && !strings.Contains(key, "PRIVATEKEY-----"):
		return "", errors.New("holds no private key, and so no secret" + advice)
	default:
		return Secret(key), nil
	}
}

func (c *checker) flowSync(s FlowSync) {
	fits := c.atMost("flowSync.peers", len(s.Peers), MaxSyncPeers)
	if fits {
		for i, peer := range s.Peers {
			c.address(fmt.Sprintf("flowSync.peers[%d]", i), peer.Addr())
		}
	}
}
