package ctrl

import (
	"github.com/weir-lb/weir/ctrl/internal/advertise"
	"github.com/weir-lb/weir/ctrl/internal/bgp"
	"github.com/weir-lb/weir/ctrl/internal/decide"
	"github.com/weir-lb/weir/ctrl/internal/flowsync"
	"github.com/weir-lb/weir/ctrl/internal/report"
	"github.com/weir-lb/weir/ctrl/internal/vrrp"
)

// The types of a Controller's answers. Each is described where it is made.
type (
	Status         = report.Status
	VIPStatus      = report.VIPStatus
	BackendStatus  = report.BackendStatus
	BackendState   = decide.State
	GroupStatus    = report.GroupStatus
	Role           = vrrp.State
	PeerStatus     = bgp.PeerStatus
	SyncStatus     = flowsync.Status
	SyncPeerStatus = flowsync.PeerStatus
	Availability   = report.Availability
	Outage         = report.Outage
	Explanation    = report.Explanation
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
