package ctrl

import (
	"github.com/weir-lb/weir/ctrl/internal/advertise"
	"github.com/weir-lb/weir/ctrl/internal/bgp"
	"github.com/weir-lb/weir/ctrl/internal/decide"
	"github.com/weir-lb/weir/ctrl/internal/flowsync"
	"github.com/weir-lb/weir/ctrl/internal/pressure"
	"github.com/weir-lb/weir/ctrl/internal/report"
	"github.com/weir-lb/weir/ctrl/internal/vrrp"
)

// The types of a Controller's answers are defined, and their fields described, where they are made.

type (
	// Status is the state of an appliance as a whole.
	Status = report.Status
	// VIPStatus is the state of one VIP.
	VIPStatus = report.VIPStatus
	// BackendStatus is the state of one backend of one VIP.
	BackendStatus = report.BackendStatus
	// BackendState is what an appliance makes of a backend.
	BackendState = decide.State
	// PressureReason is a flood or a shortage that a VIP suffers from.
	PressureReason = pressure.Reason
	// GroupStatus is the state of one VRRP group.
	GroupStatus = report.GroupStatus
	// Role is an appliance's part in a VRRP group.
	Role = vrrp.State
	// PeerStatus is the state of one BGP peer.
	PeerStatus = bgp.PeerStatus
	// SyncStatus is the state of flow sync.
	SyncStatus = flowsync.Status
	// SyncPeerStatus is how well the appliance knows one peer's flows.
	SyncPeerStatus = flowsync.PeerStatus
	// Availability says what becomes of traffic for the VIPs that have an origin.
	Availability = report.Availability
	// Outage is a VIP that has no healthy backend.
	Outage = report.Outage
	// Explanation says what would happen to a new flow, and why.
	Explanation = report.Explanation
)

// The states of a backend.
const (
	Healthy        = decide.Healthy
	Pending        = decide.Pending
	Draining       = decide.Draining
	BackendDrained = decide.Drained
	Unready        = decide.Unready
	Unhealthy      = decide.Unhealthy
	Unreachable    = decide.Unreachable
)

// An appliance's roles in a VRRP group.
const (
	Master = vrrp.Master
	Backup = vrrp.Backup
	Idle   = vrrp.Idle
)

// The phases of an appliance's drain.
const (
	InService = advertise.InService
	Departing = advertise.Departing
	Drained   = advertise.Drained
)

const (
	// Announced is the Route of a VIP that has one.
	Announced = report.Announced
	// Forwarded is the Verdict on a flow that would reach a backend.
	Forwarded = report.Forwarded
	// PeerEstablished is the State of a BGP peer that has a session.
	PeerEstablished = bgp.Established
	// SyncCurrent is the State of a peer whose flows are all here.
	SyncCurrent = flowsync.Current
)
