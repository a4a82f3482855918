package policy

import (
	"cmp"
	"fmt"
	"net/netip"
	"time"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/spec"
)

// Balancing is how a Service's flows are spread, bounded and ended.
type Balancing struct {
	Algorithm      model.Algorithm
	MaxConnections int
	Timeouts       model.Timeouts
	Ranges         []model.Key // which lack an address
}

func balancing(r *spec.Reader, p v1alpha1.ServicePolicySpec) Balancing {
	b := Balancing{Algorithm: r.Algorithm(p.Algorithm), MaxConnections: int(p.MaxConnections)}
	if t := p.Timeouts; t != nil {
		b.Timeouts.Idle = r.Duration("timeouts.idle", string(t.Idle), 0, time.Second, model.MaxTimeout)
		b.Timeouts.HalfClosed = r.Duration("timeouts.halfClosed", string(t.HalfClosed), 0, time.Second, model.MaxTimeout)
		r.AddAll(b.Timeouts.Validate())
	}
	for i, ports := range p.PortRanges {
		key := model.Key{Addr: netip.AddrPortFrom(netip.Addr{}, uint16(ports.Port)), LastPort: uint16(ports.PortEnd), Protocol: cmp.Or(model.Protocol(spec.Word(ports.Protocol)), model.TCP)}
		for _, other := range b.Ranges {
			if key.Overlaps(other) {
				r.Add(fmt.Sprintf("portRanges[%d]", i), fmt.Sprintf("overlaps %d-%d; merge the two", other.Addr.Port(), other.LastPort))
			}
		}
		b.Ranges = append(b.Ranges, key)
	}
	return b
}
