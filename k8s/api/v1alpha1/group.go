// Package v1alpha1 holds the resources of the API group rivora.zyvor.dev, and
// the names that Weir reads and writes on Services. It knows nothing of what is done with them.
//
// +groupName=rivora.zyvor.dev
// +kubebuilder:object:generate=true
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Validation rules compare addresses and types by "x in [y]". Kubernetes 1.31 puts no bound
// on the cost of "==" between those, and refuses the CRD.

//go:generate go tool controller-gen object crd paths=. output:crd:dir=../../../deploy/helm/weir/crds

// Group is the API group.
const Group = "rivora.zyvor.dev"

// GroupVersion is that of every kind here.
var GroupVersion = schema.GroupVersion{Group: Group, Version: "v1alpha1"}

// AddToScheme registers the kinds.
func AddToScheme(s *runtime.Scheme) error {
	s.AddKnownTypes(GroupVersion,
		&AddressPool{}, &AddressPoolList{}, &ServicePolicy{}, &ServicePolicyList{},
		&BGPPeer{}, &BGPPeerList{}, &Appliance{}, &ApplianceList{},
		&KeepalivedInstance{}, &KeepalivedInstanceList{}, &ElasticIP{}, &ElasticIPList{})
	metav1.AddToGroupVersion(s, GroupVersion)
	return nil
}

// Status is the conditions of a resource.
type Status struct {
	// The latest observations. Each that is amiss says what to do.
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// The types of condition on Weir's own kinds.
const (
	ConditionReady       = "Ready"       // of an AddressPool, an Appliance, an ElasticIP or a KeepalivedInstance
	ConditionOverlapping = "Overlapping" // of an AddressPool
	ConditionFailover    = "Failover"    // of an AddressPool
	ConditionAccepted    = "Accepted"    // of a ServicePolicy or a KeepalivedInstance
)
