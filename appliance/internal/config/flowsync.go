package config

import (
	"cmp"
	"fmt"
	"net/netip"

	"github.com/weir-lb/weir/appliance/internal/keys"
	"github.com/weir-lb/weir/ctrl/model"
)

type flowSyncBlock struct {
	model.FlowSync
	enabled bool
	keyFile string
}

var flowSyncKeys = keys.Mapping[flowSyncBlock]{Finish: finishSyncPeers, Keys: keys.Table[flowSyncBlock]{{
	Name: "enabled", Default: "true",
	Meaning: "false turns flow sync off, also in a cluster.",
	Value:   keys.Field(boolean, func(f *flowSyncBlock) *bool { return &f.enabled }),
}, {
	Name:    "peers",
	Meaning: "The other appliances, each with a port if that differs. The list may include this one.",
	Value:   keys.Field(keys.Set(server), func(f *flowSyncBlock) *[]netip.AddrPort { return &f.Peers }),
}, {
	Name:    "keyFile",
	Meaning: "A file with the secret that all peers share. A reload reads it again.",
	Value:   keys.Field(text, func(f *flowSyncBlock) *string { return &f.keyFile }),
}, {
	Name: "port", Default: fmt.Sprint(model.DefaultSyncPort),
	Meaning: "The TCP port on which flow sync listens.",
	Value:   keys.Field(port, func(f *flowSyncBlock) *uint16 { return &f.Port }),
}}}

// finishSyncPeers gives our own port to the peers that name none.
func finishSyncPeers(_ keys.Fields, s *flowSyncBlock) {
	for i, peer := range s.Peers {
		s.Peers[i] = netip.AddrPortFrom(peer.Addr(), cmp.Or(peer.Port(), s.Port))
	}
}

// finishFlowSync leaves the peers and the key to the cluster. Without a cluster, it requires them.
func finishFlowSync(root keys.Fields, f *File) {
	s := &f.flowSync
	switch {
	case f.Kubernetes.Enabled && !root.Has("flowSync"):
		s.Port = model.DefaultSyncPort
	case !s.enabled:
		*s = flowSyncBlock{}
	case !f.Kubernetes.Enabled:
		if s.keyFile == "" {
			root.Report("flowSync.keyFile",
				"is required; make one with 'openssl genpkey -algorithm ed25519', and give every appliance a copy")
		}
		if len(s.Peers) == 0 {
			root.Report("flowSync.peers", "is required: list the other appliances")
		}
	}
	f.Model.FlowSync = s.FlowSync
	f.Cluster.SyncKey = s.Port != 0 && s.keyFile == ""
}
