package config

import (
	"net/netip"

	"github.com/weir-lb/weir/ctrl/model"
)

// A block is on, unless it says otherwise.
func readFlowSync(v value, f *File) {
	s, enabled := &f.Model.FlowSync, true
	s.Port = model.DefaultSyncPort
	v.fields(keys{
		"enabled": into(&enabled, boolean),
		"port":    into(&s.Port, port),
		"peers":   listInto(&s.Peers, server),
		"keyFile": into(&f.keyFile, text),
	})
	for i, peer := range s.Peers {
		if peer.Port() == 0 {
			s.Peers[i] = netip.AddrPortFrom(peer.Addr(), s.Port)
		}
	}
	if !enabled {
		*s, f.keyFile = model.FlowSync{}, ""
	}
}

// completeFlowSync leaves to a cluster what the file does not say.
func completeFlowSync(root value, f *File, given bool) {
	switch s := &f.Model.FlowSync; {
	case f.Kubernetes.Enabled && !given:
		s.Port = model.DefaultSyncPort
	case f.Kubernetes.Enabled || s.Port == 0:
	case f.keyFile == "":
		root.report("flowSync.keyFile", "is required; make one with 'openssl genpkey -algorithm ed25519', and give every appliance a copy")
		fallthrough
	default:
		if len(s.Peers) == 0 {
			root.report("flowSync.peers", "is required: list the other appliances")
		}
	}
	f.Cluster.SyncKey = f.Model.FlowSync.Port != 0 && f.keyFile == ""
}
