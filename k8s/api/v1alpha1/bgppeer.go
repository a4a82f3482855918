package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// A BGPPeer is a BGP neighbour of the appliances. This version has no BGP speaker, so it is only stored.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=rbp,categories=weir
// +kubebuilder:printcolumn:name="Address",type=string,JSONPath=`.spec.address`
// +kubebuilder:printcolumn:name="ASN",type=integer,JSONPath=`.spec.asn`
// +kubebuilder:printcolumn:name="BFD",type=boolean,JSONPath=`.spec.bfd`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type BGPPeer struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// The neighbour, and which appliances speak to it.
	Spec BGPPeerSpec `json:"spec"`
}

// BGPPeerSpec is what the operator writes.
type BGPPeerSpec struct {
	// The neighbour's address.
	Address IP `json:"address"`
	// The neighbour's AS number.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=4294967295
	ASN int64 `json:"asn"`
	// Watches the session with BFD.
	// +optional
	BFD bool `json:"bfd,omitempty"`
	// The TTL for an external neighbour that is not on the link.
	// +kubebuilder:validation:Minimum=2
	// +kubebuilder:validation:Maximum=255
	// +optional
	Multihop int32 `json:"multihop,omitempty"`
	// Asks the neighbour to keep our routes while an appliance restarts.
	// +optional
	GracefulRestart *GracefulRestart `json:"gracefulRestart,omitempty"`
	// The TCP MD5 password, in a Secret in Weir's own namespace.
	// +optional
	PasswordSecretRef *SecretKey `json:"passwordSecretRef,omitempty"`
	// The appliances that speak to the neighbour, by their labels or their Node's. Unset means all.
	// +optional
	NodeSelector *metav1.LabelSelector `json:"nodeSelector,omitempty"`
}

// GracefulRestart is that of RFC 4724.
type GracefulRestart struct {
	// Whether it is offered.
	// +optional
	Enabled bool `json:"enabled,omitempty"`
	// For how many seconds the routes are kept.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=4095
	// +kubebuilder:default=120
	// +optional
	RestartTime int32 `json:"restartTime,omitempty"`
}

// A SecretKey names one value of a Secret.
type SecretKey struct {
	// The name of the Secret.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`
	// The key within it.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:default=password
	// +optional
	Key string `json:"key,omitempty"`
}

// BGPPeerList is a list of BGPPeers.
//
// +kubebuilder:object:root=true
type BGPPeerList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []BGPPeer `json:"items"`
}
