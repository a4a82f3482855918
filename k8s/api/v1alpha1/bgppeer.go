package v1alpha1

import (
	"cmp"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A BGPPeer is a BGP neighbour of the appliances. Each shows its session in its own
// Appliance. For one address, an appliance's file wins, and then the oldest object.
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
//
// +kubebuilder:validation:XValidation:rule="!has(self.bfdTimers) || has(self.bfd) && self.bfd",message="bfdTimers has no effect without bfd: true"
// +kubebuilder:validation:XValidation:rule="!has(self.localASN) || self.localASN != self.asn || !has(self.multihop)",message="multihop is for external peers, and this one is in our own AS; remove it"
type BGPPeerSpec struct {
	// The neighbour's address.
	Address IP `json:"address"`
	// The neighbour's AS number.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=4294967295
	ASN int64 `json:"asn"`
	// The AS number to show to this neighbour. The default is bgp.asn in the appliance's file.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=4294967295
	// +optional
	LocalASN int64 `json:"localASN,omitempty"`
	// The appliance's address to connect from, which is then also the next hop in its family.
	// +optional
	SourceAddress IP `json:"sourceAddress,omitempty"`
	// How long a silent session lasts, in whole seconds from 3s. The default is 90s.
	// +optional
	HoldTime Duration `json:"holdTime,omitempty"`
	// The time between keepalives, up to half the hold time. The default is a third of it.
	// +optional
	KeepaliveTime Duration `json:"keepaliveTime,omitempty"`
	// Watches the session with BFD, if the neighbour is on the link.
	// +optional
	BFD bool `json:"bfd,omitempty"`
	// The timers of BFD. A failure is noticed at the pace of the slower side.
	// +optional
	BFDTimers *BFDTimers `json:"bfdTimers,omitempty"`
	// Adds our AS to the path so many more times, so that the neighbour prefers other routes.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=16
	// +optional
	Prepend int32 `json:"prepend,omitempty"`
	// The ranges within which the neighbour's routes are used to reach backends. Unset means none.
	// +kubebuilder:validation:MaxItems=1024
	// +optional
	Import []CIDR `json:"import,omitempty"`
	// The TTL for an external neighbour that is not on the link. It is refused within our own AS.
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

// A Duration has a unit, as in 9s or 300ms.
//
// +kubebuilder:validation:MaxLength=32
// +kubebuilder:validation:Pattern=`^ *([0-9.]+ *([mM]?[sS]|[mM]|[hH]) *)+$`
type Duration string

// A CIDR is a range of addresses.
//
// +kubebuilder:validation:MaxLength=64
// +kubebuilder:validation:XValidation:rule="isCIDR(self.trim()) && cidr(self.trim()).ip() in [cidr(self.trim()).masked().ip()]",message="must be a range that starts at its first address, such as 10.244.0.0/16"
type CIDR string

// BFDTimers are those of RFC 5880.
type BFDTimers struct {
	// The time between our packets, from 10ms to 1m. The default is 100ms.
	// +optional
	TransmitInterval Duration `json:"transmitInterval,omitempty"`
	// The least time between the neighbour's packets. The default is 100ms.
	// +optional
	ReceiveInterval Duration `json:"receiveInterval,omitempty"`
	// How many of our packets may be missed. The default is 3.
	// +kubebuilder:validation:Minimum=2
	// +kubebuilder:validation:Maximum=255
	// +optional
	Multiplier int32 `json:"multiplier,omitempty"`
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

// Clean returns k without stray spaces, and with its default.
func (k SecretKey) Clean() SecretKey {
	return SecretKey{Name: strings.TrimSpace(k.Name), Key: cmp.Or(strings.TrimSpace(k.Key), "password")}
}

// BGPPeerList is a list of BGPPeers.
//
// +kubebuilder:object:root=true
type BGPPeerList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []BGPPeer `json:"items"`
}
