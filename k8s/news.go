package k8s

import (
	"cmp"
	"maps"
	"sync"
)

// A batch names what has changed, however often.
type batch struct {
	services, nodes          set
	pools, peering, gateways bool
	probes                   bool // have found something
	readings                 readings
	settings                 *Settings
}

type set map[string]bool

func (s *set) add(keys set) {
	if *s == nil {
		*s = make(set)
	}
	maps.Copy(*s, keys)
}

func (b *batch) service(key string) { b.services.add(set{key: true}) }
func (b *batch) node(name string)   { b.nodes.add(set{name: true}) }

// news collects a batch, without ever holding up those who bring it.
type news struct {
	mu    sync.Mutex
	batch batch
	wake  chan struct{}
}

func (n *news) add(note func(*batch)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	note(&n.batch)
	signal(n.wake)
}

func (n *news) moveTo(b *batch) {
	n.mu.Lock()
	defer n.mu.Unlock()
	b.services.add(n.batch.services)
	b.nodes.add(n.batch.nodes)
	b.pools, b.settings = b.pools || n.batch.pools, cmp.Or(n.batch.settings, b.settings)
	b.gateways = b.gateways || n.batch.gateways
	b.probes = b.probes || n.batch.probes
	if b.peering = b.peering || n.batch.peering; n.batch.readings != nil {
		b.readings = n.batch.readings
	}
	n.batch = batch{}
}

func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
