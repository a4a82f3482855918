package policy

import (
	"cmp"
	"fmt"
	"net/netip"
	"time"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

// Balancing is how a Service's flows are spread, bounded and ended.
type Balancing struct {
	Algorithm      model.Algorithm
	MaxConnections int
	Timeouts       model.Timeouts
	Ranges         []model.Key // which lack an address
}

func (r *reader) balancing(spec v1alpha1.ServicePolicySpec) Balancing {
	b := Balancing{MaxConnections: int(spec.MaxConnections)}
	switch word(spec.Algorithm) {
	case "", word(string(model.Maglev)):
	case word(string(model.LeastConnections)):
		b.Algorithm = model.LeastConnections
	default:
		r.add("algorithm", fmt.Sprintf("%q is not maglev or leastConnections", spec.Algorithm))
	}
	if t := spec.Timeouts; t != nil {
		b.Timeouts.Idle = r.duration("timeouts.idle", string(t.Idle), 0, time.Second, model.MaxTimeout)
		b.Timeouts.HalfClosed = r.duration("timeouts.halfClosed", string(t.HalfClosed), 0, time.Second, model.MaxTimeout)
		r.addAll(b.Timeouts.Validate())
	}
	for i, p := range spec.PortRanges {
		key := model.Key{Addr: netip.AddrPortFrom(netip.Addr{}, uint16(p.Port)), LastPort: uint16(p.PortEnd), Protocol: cmp.Or(model.Protocol(word(p.Protocol)), model.TCP)}
		for _, other := range b.Ranges {
			if key.Overlaps(other) {
				r.add(fmt.Sprintf("portRanges[%d]", i), fmt.Sprintf("overlaps %d-%d; merge the two", other.Addr.Port(), other.LastPort))
			}
		}
		b.Ranges = append(b.Ranges, key)
	}
	return b
}
