// Package migrate turns the resources of MetalLB, Kube-OVN, AKO and Deckhouse into Weir's. It talks to no cluster.
//
// The conversion fails closed: where something cannot be carried over, the result lets less traffic through, and a
// note says so.
package migrate

import (
	"errors"

	"github.com/weir-lb/weir/appliance/internal/manifest"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

// An Import is given all its input, and is then converted once. Its zero value is ready.
type Import struct {
	manifest.Input

	// These are the output.
	pools      []*pool
	peers      []*v1alpha1.BGPPeer
	instances  []*v1alpha1.KeepalivedInstance
	elasticIPs []*elasticIP
	policies   []*v1alpha1.ServicePolicy
	services   []*service
	origins    map[string]*manifest.Object // of each manifest, by its kind and name
}

// Convert returns manifests, or else every error of the input.
func (m *Import) Convert() (manifests []byte, notes []manifest.Note, err error) {
	if len(m.Objects) == 0 && m.Err() == nil {
		return nil, nil, errors.New("the input has no object")
	}
	m.origins = make(map[string]*manifest.Object)
	m.readServices()
	m.convertMetalLB()
	m.convertAKO()
	m.convertDeckhouse()
	m.convertKubeOVN()
	m.pinAddresses()
	for _, o := range m.Objects {
		reportUnconverted(o)
	}
	if err := m.Err(); err != nil {
		return nil, nil, err
	}
	manifests, err = m.marshal()
	return manifests, m.Notes(), err
}

func filter[T any](list []T, keep func(T) bool) (kept []T) {
	for _, item := range list {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}
