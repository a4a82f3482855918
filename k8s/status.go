package k8s

import (
	"time"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

// MaxProblems is the most that a Status lists.
const MaxProblems = 100

// Status says how well a Source follows its cluster.
type Status struct {
	Server    string `json:"server"`
	Connected bool   `json:"connected"`
	// Current is when the model was last known to be the cluster's.
	Current  time.Time `json:"current,omitzero"`
	Services int       `json:"services"`
	// Faults make the appliance unready, and Warnings do not. Neither stops it forwarding.
	Faults   []string           `json:"faults,omitempty"`
	Warnings []string           `json:"warnings,omitempty"`
	Problems []v1alpha1.Problem `json:"problems,omitempty"`
}

// A summary describes the model that was last published.
type summary struct {
	services int
	problems []v1alpha1.Problem
}

// Status reads the current state.
func (s *Source) Status() Status {
	h := s.health.Status()
	status := Status{
		Server:    s.client.Host,
		Connected: h.Connected,
		Current:   h.Current,
		Faults:    h.Faults,
		Warnings:  h.Warnings,
	}
	if published := s.summary.Load(); published != nil {
		status.Services = published.services
		status.Problems = published.problems
	}
	if failure := s.saver.Failure(); failure != "" {
		status.Warnings = append(status.Warnings, failure)
	}
	return status
}
