package migrate

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/weir-lb/weir/appliance/internal/manifest"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

func (m *Import) convertMetalAnnotations() {
	sharingKeys := make(map[*service]*manifest.Field)
	for _, s := range m.services {
		for _, a := range s.Annotations() {
			prefix, key, _ := strings.Cut(strings.ToLower(a.Key), "/")
			if prefix != metalGroup && prefix != "metallb.universe.tf" {
				continue
			}
			switch key {
			case "ip-allocated-from-pool": // MetalLB writes this itself
			case "address-pool":
				s.annotate(v1alpha1.AnnotationPool, a.Word())
			case "loadbalancerips":
				s.requested = a.Addrs()
			case "allow-shared-ip":
				sharingKeys[s] = a
			default:
				a.Lose("Weir has no such annotation")
			}
		}
	}
	m.convertSharing(sharingKeys)
}

// convertSharing adds an address to each sharing key. To MetalLB a key permits sharing, and to Weir it demands it, so
// Services that have one key and different addresses need different keys.
func (m *Import) convertSharing(keys map[*service]*manifest.Field) {
	// Services that have both families go first, and so join the Services that have one of either.
	sharers := filter(m.services, func(s *service) bool { return keys[s] != nil })
	slices.SortStableFunc(sharers, func(a, b *service) int { return len(b.addrs()) - len(a.addrs()) })
	firstOn := make(map[netip.Addr]*service)
	for _, s := range sharers {
		key := keys[s]
		if len(s.addrs()) == 0 {
			s.annotate(v1alpha1.AnnotationSharedVIP, key.Text())
			continue
		}
		first := s
		for _, addr := range s.addrs() {
			first = cmp.Or(firstOn[addr], first)
		}
		for _, addr := range s.addrs() {
			firstOn[addr] = first
		}
		lowest := slices.MinFunc(first.addrs(), netip.Addr.Compare)
		s.annotate(v1alpha1.AnnotationSharedVIP, key.Text()+"@"+lowest.String())
		if first.EffectiveNamespace() != s.EffectiveNamespace() {
			key.Lose(fmt.Sprintf("Weir shares an address only within a namespace, so either this or %s must have another",
				first.Object))
		}
	}
}
