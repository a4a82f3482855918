package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// An AddressPool is where the addresses of LoadBalancer Services come from.
// Editing or deleting one never takes an address from a Service.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=weir
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Addresses",type=string,JSONPath=`.spec.addresses`
// +kubebuilder:printcolumn:name="Auto",type=boolean,JSONPath=`.spec.autoAssign`
// +kubebuilder:printcolumn:name="Assigned",type=integer,JSONPath=`.status.assignedIPs`
// +kubebuilder:printcolumn:name="Available",type=integer,JSONPath=`.status.availableIPs`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Overlapping",type=string,JSONPath=`.status.conditions[?(@.type=="Overlapping")].status`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type AddressPool struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// The addresses, and who may have them.
	Spec AddressPoolSpec `json:"spec"`
	// How much of the pool is in use, and whether it is valid.
	// +optional
	Status AddressPoolStatus `json:"status,omitzero"`
}

// Addresses is a CIDR, a range such as 10.0.1.10-10.0.1.40, or one address.
//
// +kubebuilder:validation:MaxLength=100
// +kubebuilder:validation:XValidation:rule="self.contains('-') ? isIP(self.split('-', 2)[0].trim()) && isIP(self.split('-', 2)[1].trim()) : isCIDR(self.trim()) || isIP(self.trim())",message="must be a CIDR such as 10.0.0.0/24, a range such as 10.0.1.10-10.0.1.40, or one address; write IPv4 as four numbers without leading zeros"
// +kubebuilder:validation:XValidation:rule="!isCIDR(self.trim()) || cidr(self.trim()).ip() in [cidr(self.trim()).masked().ip()]",message="has bits set past its length; write the first address of the range, as in 10.0.0.0/24"
type Addresses string

// AddressPoolSpec is what the operator writes.
type AddressPoolSpec struct {
	// CIDRs, ranges (first-last) and single addresses, in either family.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=1024
	Addresses []Addresses `json:"addresses"`

	// Addresses that are never given out, such as those of machines that may be off, in the same forms.
	// +kubebuilder:validation:MaxItems=1024
	// +optional
	Exclude []Addresses `json:"exclude,omitempty"`

	// Whether Services that name no pool may use this one. A Service or its Namespace
	// names a pool with the annotation rivora.zyvor.dev/address-pool.
	// +kubebuilder:default=true
	// +optional
	AutoAssign *bool `json:"autoAssign,omitempty"`

	// Skips IPv4 addresses that end in .0 or .255, which some old stacks mishandle.
	// +optional
	AvoidBuggyIPs bool `json:"avoidBuggyIPs,omitempty"`

	// The Namespaces whose Services may take an address, even by naming the pool or
	// pinning the address. Unset means all.
	// +optional
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty"`

	// The KeepalivedInstance whose first group the pool's addresses follow, in place of the built-in VRRP group.
	// +kubebuilder:validation:MaxLength=253
	// +optional
	KeepalivedInstance string `json:"keepalivedInstance,omitempty"`

	// How the routes of its addresses are announced. A policy can add communities, and leave out more peers.
	// +optional
	BGP *PoolRoute `json:"bgp,omitempty"`

	// With layer2, ARP and NDP are answered for its addresses even in a subnet where the appliances have none,
	// as they always are for a pool that BGP does not announce. Other values have no effect.
	// +kubebuilder:validation:MaxLength=63
	// +optional
	Protocol string `json:"protocol,omitempty"`
}

// A PoolRoute applies to every address of a pool.
//
// +kubebuilder:validation:XValidation:rule="!has(self.enabled) || self.enabled || !has(self.communities) && !has(self.peers)",message="communities and peers have no effect beside enabled: false"
type PoolRoute struct {
	// With false, no peer is sent them. The default is true.
	// +optional
	Enabled *bool `json:"enabled,omitempty"`
	// Communities to add.
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=64
	// +optional
	Communities []string `json:"communities,omitempty"`
	// The only peers that are sent them. Unset means all.
	// +kubebuilder:validation:MaxItems=256
	// +optional
	Peers []IP `json:"peers,omitempty"`
}

// AddressPoolStatus is mostly for people. Allocations are recorded on the Services.
type AddressPoolStatus struct {
	// How many addresses are free. It stops at 9007199254740991, which every JSON reader can hold.
	// +optional
	AvailableIPs int64 `json:"availableIPs"`
	// How many addresses Services hold.
	// +optional
	AssignedIPs int64 `json:"assignedIPs"`
	// The built-in VRRP group, whose master answers for the addresses that are on the appliances' links.
	// +optional
	VRRP *PoolVRRP `json:"vrrp,omitempty"`

	Status `json:",inline"`
}

// PoolVRRP is what appliances need to know of the built-in group.
type PoolVRRP struct {
	// Its id, which is zero if it is turned off.
	ID int32 `json:"id"`
	// The time between its adverts.
	AdvertInterval Duration `json:"advertInterval"`
	// The addresses that it has taken from the pool for source NAT: one for each family that is on a link.
	// +optional
	SNATAddresses []Address `json:"snatAddresses,omitempty"`
}

// AddressPoolList is a list of AddressPools.
//
// +kubebuilder:object:root=true
type AddressPoolList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []AddressPool `json:"items"`
}
