// Package migrate turns the resources of MetalLB, Kube-OVN, AKO and Deckhouse into Weir's. It talks to no cluster.
//
// The conversion fails closed: where something cannot be carried over, the result lets less traffic through, and a
// Note says so. Each field of the input remembers whether it was read, so that none is dropped in silence.
package migrate

import (
	"errors"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

// An Import is given all its input, and is then converted once. Its zero value is ready.
type Import struct {
	objects []*object
	bytes   int // read so far
	values  int // likewise
	notes   []Note
	errs    []Note

	// These are the output.
	pools      []*pool
	peers      []*v1alpha1.BGPPeer
	instances  []*v1alpha1.KeepalivedInstance
	elasticIPs []*elasticIP
	policies   []*v1alpha1.ServicePolicy
	services   []*service
	origins    map[string]*object // of each manifest, by its kind and name
}

// Convert returns manifests, or else every error of the input.
func (m *Import) Convert() (manifests []byte, notes []Note, err error) {
	if len(m.objects)+len(m.errs) == 0 {
		return nil, nil, errors.New("the input has no object")
	}
	m.origins = make(map[string]*object)
	m.readServices()
	m.convertMetalLB()
	m.convertAKO()
	m.convertDeckhouse()
	m.convertKubeOVN()
	m.pinAddresses()
	for _, o := range m.objects {
		o.reportUnconverted()
	}
	var errs []error
	for _, e := range sorted(m.errs) {
		errs = append(errs, e)
	}
	if len(errs) > 0 {
		return nil, nil, errors.Join(errs...)
	}
	manifests, err = m.marshal()
	return manifests, sorted(m.notes), err
}
