package ipam

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

type port struct {
	number   int32
	protocol corev1.Protocol
}

func (p port) String() string { return fmt.Sprintf("%d/%s", p.number, p.protocol) }

func (p port) supported() bool {
	return p.protocol == corev1.ProtocolTCP || p.protocol == corev1.ProtocolUDP
}

// portOwner returns another Service that has p on one of addrs.
func (l *Ledger) portOwner(e *entry, addrs pair, p port) *entry {
	for _, addr := range addrs.list() {
		hasPort := func(other *entry) bool { return other.has(addr) && slices.Contains(other.ports, p) }
		if owner := l.user(e, addr, hasPort); owner != nil {
			return owner
		}
	}
	return nil
}

func portInUse(p port, owner *entry) *Refusal {
	return refuse(ReasonPortInUse,
		"Port %s of the shared address belongs to Service %s. Choose another port, or another shared-vip key.", p,
		owner.name.Name)
}

// portConflict refuses addrs if another Service has one of this one's ports there.
func (p *planner) portConflict(addrs pair) *Refusal {
	for _, port := range p.ports {
		if owner := p.portOwner(p.e, addrs, port); owner != nil {
			return portInUse(port, owner)
		}
	}
	return nil
}

// grantPorts fills in the ports of next and of plan. It returns the refusal of the first port that is not served.
func (p *planner) grantPorts(next *claim, plan *Plan, groupDown bool) *Refusal {
	if len(plan.addrs) == 0 {
		return nil
	}
	var (
		refusal     *Refusal
		unsupported []string
	)
	for _, port := range p.ports {
		s := corev1.PortStatus{Port: port.number, Protocol: port.protocol}
		owner := p.portOwner(p.e, next.addrs, port)
		switch {
		case owner != nil:
			s.Error = new(v1alpha1.PortInUse)
			refusal = cmp.Or(refusal, portInUse(port, owner))
		case !port.supported():
			s.Error = new(v1alpha1.PortUnsupportedProtocol)
			unsupported = append(unsupported, port.String())
		default:
			next.ports = append(next.ports, port)
			if groupDown {
				s.Error = new(v1alpha1.PortGroupDown)
			}
		}
		plan.ports = append(plan.ports, s)
	}
	if refusal == nil && len(unsupported) > 0 {
		return refuse(ReasonUnsupportedProtocol,
			"Weir forwards only TCP and UDP, so %.200s is not served. Move that to a NodePort Service.",
			strings.Join(unsupported, ", "))
	}
	return refusal
}
