package daemon

import (
	"context"
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

// A merger makes one model of the file's and the cluster's. For one port the file
// wins, and Services make room if the whole would pass a limit.
type merger struct {
	apply func(context.Context, model.Change) error
	log   *slog.Logger

	mu                      sync.Mutex
	fileConfig              model.Config // without its VIPs
	clusterPeers            []model.Peer
	clusterGroups           []model.VRRPGroup
	clusterSync             model.FlowSync
	whole                   bool // the cluster has been read, or there is none
	drained, clusterDrained bool
	begun                   bool // until then, no peer is started
	file, cluster, applied  vips
	offered                 load                           // by the cluster
	withheld                map[model.Key]v1alpha1.Problem // of cluster

	problems atomic.Pointer[[]v1alpha1.Problem]
}

type vips map[model.Key]*model.VIP

func newMerger(apply func(context.Context, model.Change) error, log *slog.Logger) *merger {
	m := &merger{apply: apply, log: log, cluster: make(vips), applied: make(vips)}
	m.problems.Store(new([]v1alpha1.Problem))
	return m
}

// applyFile makes all of config take effect, or nothing.
func (m *merger) applyFile(ctx context.Context, config model.Config) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	file, keys := make(vips), slices.Collect(maps.Keys(m.file))
	for i, v := range config.VIPs {
		file[v.Key], keys = &config.VIPs[i], append(keys, v.Key)
	}
	change := model.Change{BGP: &config.BGP, Peers: m.peers(config.Peers), Groups: m.groups(config.Groups), FlowSync: m.flowSync(config.FlowSync)}
	if m.file == nil || !reflect.DeepEqual(m.fileConfig.Node, config.Node) {
		change.Node = &config.Node
	}
	change, commit := m.merge(file, keys, change)
	if err := m.apply(ctx, change); err != nil {
		return err
	}
	config.VIPs = nil
	m.file, m.fileConfig = file, config
	commit()
	return nil
}

// ApplyCluster makes as much of change take effect as can.
func (m *merger) ApplyCluster(ctx context.Context, change model.Change) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	keys := slices.Clone(change.Removed)
	for _, key := range keys {
		m.offered.add(m.cluster[key], -1)
		delete(m.cluster, key)
	}
	for _, v := range change.VIPs {
		m.offered.add(m.cluster[v.Key], -1)
		m.offered.add(&v, 1)
		m.cluster[v.Key], keys = &v, append(keys, v.Key)
	}
	rest := model.Change{Routes: change.Routes}
	if change.Peers != nil {
		m.clusterPeers = *change.Peers
		rest.Peers = m.peers(m.fileConfig.Peers)
	}
	if change.Groups != nil {
		m.clusterGroups = *change.Groups
		rest.Groups = m.groups(m.fileConfig.Groups)
	}
	if change.FlowSync != nil {
		m.clusterSync = *change.FlowSync
		rest.FlowSync = m.flowSync(m.fileConfig.FlowSync)
	}
	if change.Stage != nil {
		m.whole = *change.Stage == model.Complete
		rest.Stage = m.stage()
	}
	if change.Drained != nil {
		m.clusterDrained = *change.Drained
		rest.Drained = new(m.drained || m.clusterDrained)
	}
	change, commit := m.merge(m.file, keys, rest)
	defer commit() // it is valid and fits, so an error is about something that the controller will try again
	return m.apply(ctx, change)
}

// peers puts the file's first, so that they win.
func (m *merger) peers(files []model.Peer) *[]model.Peer {
	if !m.begun {
		return nil
	}
	return new(slices.Concat(files, m.clusterPeers))
}

func (m *merger) groups(files []model.VRRPGroup) *[]model.VRRPGroup {
	return new(slices.Concat(files, m.clusterGroups))
}

// flowSync adds the cluster's peers to the file's, and its key if the file has none.
func (m *merger) flowSync(s model.FlowSync) *model.FlowSync {
	if s.Port == 0 {
		return &s
	}
	s.Peers = slices.Concat(s.Peers, m.clusterSync.Peers)
	if s.Peers = s.Peers[:min(len(s.Peers), model.MaxSyncPeers)]; s.Key == "" {
		s.Key, s.Refusal = m.clusterSync.Key, m.clusterSync.Refusal
	}
	return &s
}

func (m *merger) stage() *model.Stage {
	switch {
	case !m.begun:
		return new(model.Partial)
	case !m.whole:
		return new(model.Stale)
	}
	return new(model.Complete)
}

// release lets peers and elections start. Each source must have given what it has by then, or routers would drop the routes that they retain.
func (m *merger) release(ctx context.Context) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.begun = true
	return m.apply(ctx, model.Change{Peers: m.peers(m.fileConfig.Peers), Stage: m.stage()})
}

// applyDrain sets the operator's own wish, and reports whether the cluster has one too.
func (m *merger) applyDrain(ctx context.Context, drained bool) (bool, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.drained = drained
	return m.clusterDrained, m.apply(ctx, model.Change{Drained: new(drained || m.clusterDrained)})
}
