package v1alpha1

import (
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// HeartbeatInterval is the longest that a running appliance leaves its object unwritten.
const HeartbeatInterval = 10 * time.Second

// ReasonStopped is that of the Ready condition, after an appliance was stopped on purpose.
const ReasonStopped = "Stopped"

// An Appliance is the report of one machine that runs Weir, which writes it, labels
// included. Delete it when the machine is retired.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=weir
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="VIPs",type=integer,JSONPath=`.status.vips`
// +kubebuilder:printcolumn:name="Backends",type=integer,JSONPath=`.status.backends`
// +kubebuilder:printcolumn:name="Healthy",type=integer,JSONPath=`.status.healthyBackends`
// +kubebuilder:printcolumn:name="XDP",type=string,JSONPath=`.status.interfaces[0].xdpMode`
// +kubebuilder:printcolumn:name="Version",type=string,JSONPath=`.status.version`
// +kubebuilder:printcolumn:name="Heartbeat",type=date,JSONPath=`.status.heartbeat`
// +kubebuilder:printcolumn:name="Message",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type Appliance struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// What the appliance last said. If it falls silent, the controller sets Ready to Unknown.
	// +optional
	Status ApplianceStatus `json:"status,omitzero"`
}

// Running reports whether the appliance has neither stopped nor been found silent.
func (a *Appliance) Running() bool {
	c := meta.FindStatusCondition(a.Status.Conditions, ConditionReady)
	return c == nil || c.Status != metav1.ConditionUnknown && c.Reason != ReasonStopped
}

// ApplianceStatus is what an appliance says of itself.
type ApplianceStatus struct {
	// When it last wrote this, by its own clock.
	// +optional
	Heartbeat metav1.Time `json:"heartbeat,omitzero"`
	// The version of Weir.
	// +optional
	Version string `json:"version,omitempty"`
	// How its interfaces are driven.
	// +optional
	Interfaces []Interface `json:"interfaces,omitempty"`

	// The VIPs that it serves, from the cluster and from its file, counted once for each port.
	// +optional
	VIPs int32 `json:"vips"`
	// The backends of those VIPs.
	// +optional
	Backends int32 `json:"backends"`
	// How many of the backends are healthy.
	// +optional
	HealthyBackends int32 `json:"healthyBackends"`

	// What it leaves out of the Services that it should serve: the first hundred.
	// +optional
	Problems []Problem `json:"problems,omitempty"`

	Status `json:",inline"`
}

// An Interface is one that an appliance holds.
type Interface struct {
	// The name of the interface.
	Name string `json:"name"`
	// native or generic.
	XDPMode string `json:"xdpMode"`
	// Whether its AF_XDP sockets work without copying.
	ZeroCopy bool `json:"zeroCopy"`
}

// A Problem is something of a Service that an appliance does not serve.
type Problem struct {
	// The Service, as namespace/name.
	Service string `json:"service"`
	// What is left out, and what to do.
	Message string `json:"message"`
}

// ApplianceList is a list of Appliances.
//
// +kubebuilder:object:root=true
type ApplianceList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Appliance `json:"items"`
}
