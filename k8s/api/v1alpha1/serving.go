package v1alpha1

// Serving says what becomes of traffic for the cluster's addresses on one appliance. Each
// list has addresses, and ranges as FIRST-LAST. An address is in at most one of the first three.
type Serving struct {
	// Those that it draws traffic for: it answers ARP or NDP, a BGP peer has the route, or a static route has brought some.
	// +optional
	Announced []string `json:"announced,omitzero"`
	// Those that it would announce, were it the master, in service, and able to forward.
	// +optional
	Withheld []string `json:"withheld,omitempty"`
	// Those that are neither on its links nor for BGP, and have had no traffic. They need a static route.
	// +optional
	Unrouted []string `json:"unrouted,omitempty"`
	// What has no usable backend.
	// +optional
	Failures []Failure `json:"failures,omitempty"`
}

// A Failure is a lack of usable backends. The first 200 each name a Service; the rest are listed by address.
type Failure struct {
	// NoEndpoints, BackendsUnreachable, BackendsUnhealthy, BackendsDrained or Pending.
	Reason string `json:"reason"`
	// The Service, as namespace/name; or ElasticIP/name, or namespace/Gateway/name.
	// +optional
	Service string `json:"service,omitempty"`
	// Its first port that fails, and why.
	// +optional
	Message string `json:"message,omitempty"`
	// Those of the Services that are not named.
	// +optional
	Addresses []string `json:"addresses,omitempty"`
}

// The reasons of ConditionServed.
const (
	ReasonServed              = "Served"
	ReasonPending             = "Pending"
	ReasonNoAppliance         = "NoAppliance"
	ReasonAppliancesDrained   = "AppliancesDrained"
	ReasonNotAnnounced        = "NotAnnounced"
	ReasonNotForwarded        = "NotForwarded"
	ReasonNoEndpoints         = "NoEndpoints"
	ReasonBackendsUnreachable = "BackendsUnreachable"
	ReasonBackendsUnhealthy   = "BackendsUnhealthy"
	ReasonBackendsDrained     = "BackendsDrained"
)
