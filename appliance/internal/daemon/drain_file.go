package daemon

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"time"

	"github.com/google/renameio/v2"

	"github.com/weir-lb/weir/appliance/internal/admin"
	"github.com/weir-lb/weir/ctrl/model"
)

// drainState is what an operator has taken out of service.
type drainState struct {
	appliance bool
	backends  model.Drains
}

// savedDrain is a stored format. Whatever a release has written, every later one must read.
type savedDrain struct {
	Version   int             `json:"version"`
	Appliance bool            `json:"appliance"`
	Backends  []admin.Backend `json:"backends,omitempty"`
	// Orders says when those were drained, and others put back. Without it, all count as drained when the file was written.
	Orders []savedOrder `json:"orders,omitempty"`
}

type savedOrder struct {
	Backend admin.Backend `json:"backend"`
	Drained bool          `json:"drained"`
	At      time.Time     `json:"at"`
}

const (
	drainName    = "drain.json"
	drainVersion = 1
)

// loadDrain does not guess: what is being worked on must not take traffic.
func loadDrain(stateDir string) (drainState, error) {
	path := filepath.Join(stateDir, drainName)
	info, err := os.Stat(path)
	if errors.Is(err, os.ErrNotExist) {
		return drainState{}, nil
	} else if err != nil {
		return drainState{}, err
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return drainState{}, err
	}
	var saved savedDrain
	if json.Unmarshal(text, &saved) != nil || saved.Version != drainVersion {
		return drainState{}, fmt.Errorf("%s is damaged, or from a later Weir; remove it to start in service", path)
	}

	var orders model.Drains
	for _, o := range saved.Orders {
		orders = append(orders, model.Drain{Backend: netip.AddrPort(o.Backend), Drained: o.Drained, At: o.At})
	}
	if saved.Orders == nil {
		for _, b := range saved.Backends {
			orders = append(orders, model.Drain{Backend: netip.AddrPort(b), Drained: true, At: info.ModTime()})
		}
	}
	return drainState{appliance: saved.Appliance, backends: orders.Merge(nil)}, nil
}

func saveDrain(stateDir string, state drainState) error {
	saved := savedDrain{Version: drainVersion, Appliance: state.appliance, Backends: drainedBackends(state.backends)}
	for _, d := range state.backends {
		saved.Orders = append(saved.Orders, savedOrder{Backend: admin.Backend(d.Backend), Drained: d.Drained, At: d.At.UTC()})
	}
	text, err := json.Marshal(saved)
	if err != nil {
		return err
	}
	return renameio.WriteFile(filepath.Join(stateDir, drainName), text, 0o600, renameio.WithTempDir(stateDir))
}

func drainedBackends(orders model.Drains) (list []admin.Backend) {
	for _, backend := range orders.Backends() {
		list = append(list, admin.Backend(backend))
	}
	return list
}
