package admin

import (
	"slices"
	"time"

	"github.com/weir-lb/weir/ctrl"
	"github.com/weir-lb/weir/k8s"
)

// Status is the controller's status, with what only the process knows.
type Status struct {
	Name            string            `json:"name"`
	Labels          map[string]string `json:"labels,omitempty"`
	Version         string            `json:"version"`
	Started         time.Time         `json:"started"`
	Config          ConfigStatus      `json:"config"`
	Kubernetes      *k8s.Status       `json:"kubernetes,omitempty"`
	DrainedBackends []Backend         `json:"drainedBackends,omitempty"`
	// DrainUnsaved says why a restart would undo the last drain or undrain.
	DrainUnsaved string `json:"drainUnsaved,omitempty"`
	// These two count the flow log's lines, and those that could not be written.
	FlowRecords          uint64 `json:"flowRecords"`
	FlowRecordsUnwritten uint64 `json:"flowRecordsUnwritten"`
	ctrl.Status
}

// Drains reports whether b is drained, by itself or with all of its address.
func (s Status) Drains(b Backend) bool {
	return slices.ContainsFunc(s.DrainedBackends, func(drained Backend) bool { return drained.Covers(b) })
}

// SyncPeers lists the peers of flow sync, which may be off.
func (s Status) SyncPeers() []ctrl.SyncPeerStatus {
	if s.FlowSync == nil {
		return nil
	}
	return s.FlowSync.Peers
}

// Sessions counts the BGP sessions that are established.
func (s Status) Sessions() (n int) {
	for _, p := range s.Peers {
		if p.State == ctrl.PeerEstablished {
			n++
		}
	}
	return n
}

// ConfigStatus says which file is in force.
type ConfigStatus struct {
	File    string    `json:"file"`
	BPFDir  string    `json:"bpfDir,omitempty"` // while it persists
	Applied time.Time `json:"applied,omitzero"`
	// Reloads counts attempts, and Error says why the last one changed nothing.
	Reloads int    `json:"reloads"`
	Error   string `json:"error,omitempty"`
}
