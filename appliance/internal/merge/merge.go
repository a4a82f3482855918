// Package merge makes one model of the file, the cluster and the operator's drain. Where both claim a port, the file
// wins, and Services make room if the whole would pass a limit. The package sees only models: it does not know where
// they come from, or what applying one does.
package merge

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

// A Merger passes on what changes in the merged model. Its methods may be called from any goroutine.
type Merger struct {
	apply func(context.Context, model.Change) error
	log   *slog.Logger

	mu       sync.Mutex
	file     fileModel
	cluster  clusterModel
	drained  bool // by the operator
	started  bool
	applied  vipMap
	withheld map[model.Key]v1alpha1.Problem // the cluster's VIPs that are not applied

	problems atomic.Pointer[[]v1alpha1.Problem] // the first of withheld, for readers that must not wait for mu
}

type vipMap map[model.Key]*model.VIP

type fileModel struct {
	model.Config
	vips vipMap // nil until a file is applied
}

type clusterModel struct {
	vips     vipMap
	size     size // of vips
	peers    []model.Peer
	groups   []model.VRRPGroup
	flowSync model.FlowSync
	complete bool // it has been read from the API server, or there is no cluster
	drained  bool
}

// New returns a Merger that gives its changes to apply, one at a time.
func New(apply func(context.Context, model.Change) error, log *slog.Logger) *Merger {
	m := &Merger{apply: apply, log: log, cluster: clusterModel{vips: make(vipMap)}, applied: make(vipMap)}
	m.problems.Store(new([]v1alpha1.Problem))
	return m
}

// ApplyFile makes all of config take effect, or nothing.
func (m *Merger) ApplyFile(ctx context.Context, config model.Config) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	file := fileModel{Config: config, vips: make(vipMap)}
	touched := slices.Collect(maps.Keys(m.file.vips))
	for i, v := range config.VIPs {
		file.vips[v.Key] = &config.VIPs[i]
		touched = append(touched, v.Key)
	}
	change := model.Change{BGP: &config.BGP, Peers: m.peers(file), Groups: m.groups(file), FlowSync: m.flowSync(file)}
	if m.file.vips == nil || !reflect.DeepEqual(m.file.Node, config.Node) {
		change.Node = &config.Node
	}
	p := m.plan(file.vips, touched)
	if err := m.apply(ctx, p.addTo(change)); err != nil {
		return err
	}
	m.file = file
	m.commit(p)
	return nil
}

// ApplyCluster makes as much of change take effect as can.
func (m *Merger) ApplyCluster(ctx context.Context, change model.Change) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	touched := m.cluster.updateVIPs(change)
	merged := model.Change{Routes: change.Routes}
	if change.Peers != nil {
		m.cluster.peers = *change.Peers
		merged.Peers = m.peers(m.file)
	}
	if change.Groups != nil {
		m.cluster.groups = *change.Groups
		merged.Groups = m.groups(m.file)
	}
	if change.FlowSync != nil {
		m.cluster.flowSync = *change.FlowSync
		merged.FlowSync = m.flowSync(m.file)
	}
	if change.Stage != nil {
		m.cluster.complete = *change.Stage == model.Complete
		merged.Stage = m.stage()
	}
	if change.Drained != nil {
		m.cluster.drained = *change.Drained
		merged.Drained = new(m.drained || m.cluster.drained)
	}
	p := m.plan(m.file.vips, touched)
	err := m.apply(ctx, p.addTo(merged))
	m.commit(p) // the plan is valid and fits, so an error is about something that the controller tries again
	return err
}

// updateVIPs returns the keys that change names.
func (c *clusterModel) updateVIPs(change model.Change) []model.Key {
	touched := slices.Clone(change.Removed)
	for _, key := range change.Removed {
		c.size = c.size.minus(sizeOf(c.vips[key]))
		delete(c.vips, key)
	}
	for _, v := range change.VIPs {
		c.size = c.size.minus(sizeOf(c.vips[v.Key])).plus(sizeOf(&v))
		c.vips[v.Key] = &v
		touched = append(touched, v.Key)
	}
	return touched
}

// SetDrained records whether the operator wants the appliance out of service, and reports whether the cluster does.
// Either is enough.
func (m *Merger) SetDrained(ctx context.Context, drained bool) (byCluster bool, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.drained = drained
	return m.cluster.drained, m.apply(ctx, model.Change{Drained: new(m.drained || m.cluster.drained)})
}

// Start lets BGP sessions and VRRP elections begin. Each source must have given what it has by then, or routers would
// drop the routes that they have retained through a restart.
func (m *Merger) Start(ctx context.Context) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.started = true
	return m.apply(ctx, model.Change{Peers: m.peers(m.file), Stage: m.stage()})
}

// Problems says which of the cluster's VIPs are not served, and why. The caller must not change the list.
func (m *Merger) Problems() []v1alpha1.Problem { return *m.problems.Load() }

// peers puts the file's first, so that they win.
func (m *Merger) peers(file fileModel) *[]model.Peer {
	if !m.started {
		return nil
	}
	return new(slices.Concat(file.Peers, m.cluster.peers))
}

func (m *Merger) groups(file fileModel) *[]model.VRRPGroup {
	return new(slices.Concat(file.Groups, m.cluster.groups))
}

// flowSync adds the cluster's peers to the file's, and the cluster's key if the file has none.
func (m *Merger) flowSync(file fileModel) *model.FlowSync {
	s := file.FlowSync
	if s.Port == 0 {
		return &s
	}
	s.Peers = slices.Concat(s.Peers, m.cluster.flowSync.Peers)
	s.Peers = s.Peers[:min(len(s.Peers), model.MaxSyncPeers)]
	if s.Key == "" {
		s.Key = m.cluster.flowSync.Key
		s.Refusal = m.cluster.flowSync.Refusal
	}
	return &s
}

func (m *Merger) stage() *model.Stage {
	switch {
	case !m.started:
		return new(model.Partial)
	case !m.cluster.complete:
		return new(model.Stale)
	}
	return new(model.Complete)
}
