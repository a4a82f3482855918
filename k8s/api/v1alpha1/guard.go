package v1alpha1

import "k8s.io/apimachinery/pkg/util/intstr"

// A Guard is the three blocks that a ServicePolicy and an ElasticIP share.
type Guard struct {
	// Ordered, stateful rules. The first that matches a flow decides, and a direction
	// that has any rules drops the rest. An edit also ends the flows that it forbids.
	// +kubebuilder:validation:MaxItems=10000
	// +optional
	Firewall []Rule `json:"firewall,omitempty"`

	// The most that each appliance passes, for all ports and addresses together.
	// +optional
	Bandwidth *Bandwidth `json:"bandwidth,omitempty"`

	// Records of flows, which each appliance writes as JSON Lines.
	// +optional
	FlowLog *FlowLog `json:"flowLog,omitempty"`
}

// A Subnet is a CIDR or one address.
//
// +kubebuilder:validation:MaxLength=64
// +kubebuilder:validation:Pattern=`^ *([0-9]{1,3}(\.[0-9]{1,3}){3}|[0-9a-fA-F]*:[0-9a-fA-F:.]+)(/[0-9]{1,3})? *$`
type Subnet string

// A Match describes flows by their first packet, before it is translated. What is left out matches all.
type Match struct {
	// ingress, for flows that come to the address, or egress, for those that leave from it. A rule's default is ingress.
	// +kubebuilder:validation:Pattern=`^(?i) *(ingress|egress) *$`
	// +optional
	Direction string `json:"direction,omitempty"`
	// tcp, udp, icmp, sctp, gre, esp, any, or a number.
	// +optional
	Protocol *intstr.IntOrString `json:"protocol,omitempty"`
	// Where the flow comes from.
	// +kubebuilder:validation:MinItems=1
	// +optional
	Sources []Subnet `json:"sources,omitempty"`
	// For egress: where it goes.
	// +kubebuilder:validation:MinItems=1
	// +optional
	Destinations []Subnet `json:"destinations,omitempty"`
	// Destination ports, and ranges such as 8000-8100.
	// +kubebuilder:validation:MinItems=1
	// +optional
	Ports []intstr.IntOrString `json:"ports,omitempty"`
	// Source ports, likewise.
	// +kubebuilder:validation:MinItems=1
	// +optional
	SourcePorts []intstr.IntOrString `json:"sourcePorts,omitempty"`
}

// A Rule allows or drops the flows that it matches.
type Rule struct {
	// allow or drop.
	// +kubebuilder:validation:Pattern=`^(?i) *(allow|drop) *$`
	Action string `json:"action"`

	Match `json:",inline"`

	// Exact DNS names, whose addresses count as sources or, for egress, as destinations.
	// +kubebuilder:validation:MinItems=1
	// +optional
	Names []string `json:"names,omitempty"`
}

// A Limit is in megabits, or in quantities of bits such as 500k and 1G.
type Limit struct {
	// The rate towards the backends or the inside, each second.
	// +optional
	Ingress *intstr.IntOrString `json:"ingress,omitempty"`
	// The rate from them. It cannot be limited under DSR, where replies pass the appliance by.
	// +optional
	Egress *intstr.IntOrString `json:"egress,omitempty"`
	// How much may pass at once. The default is a quarter of a second's worth.
	// +optional
	Burst *intstr.IntOrString `json:"burst,omitempty"`
}

// Bandwidth is policed: what passes the limit is dropped.
type Bandwidth struct {
	Limit `json:",inline"`

	// Limits that replace those, for the flows whose far end, or else whose inside source, is in a CIDR.
	// +kubebuilder:validation:MaxItems=1024
	// +optional
	Ranges []RangeLimit `json:"ranges,omitempty"`
}

// A RangeLimit is shared by all the flows of a CIDR.
type RangeLimit struct {
	// The addresses.
	CIDR Subnet `json:"cidr"`

	Limit `json:",inline"`
}

// A FlowLog says which records are wanted.
type FlowLog struct {
	// The default is true.
	// +optional
	Enabled *bool `json:"enabled,omitempty"`
	// start, end, or by default both.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:items:Pattern=`^(?i) *(start|end) *$`
	// +optional
	Events []string `json:"events,omitempty"`
	// The flows to log. The default is all.
	// +kubebuilder:validation:MaxItems=64
	// +optional
	Include []Match `json:"include,omitempty"`
	// The flows to leave out, even if they are included.
	// +kubebuilder:validation:MaxItems=64
	// +optional
	Exclude []Match `json:"exclude,omitempty"`
	// Records past this are counted, and lost.
	// +optional
	RateLimit LogLimit `json:"rateLimit,omitzero"`
}

// A LogLimit caps the records of one owner on one appliance.
type LogLimit struct {
	// The default is 100.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=100000
	// +optional
	RecordsPerSecond int32 `json:"recordsPerSecond,omitempty"`
	// The default is 1000.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1000000
	// +optional
	Burst int32 `json:"burst,omitempty"`
}
