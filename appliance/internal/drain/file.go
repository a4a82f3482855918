package drain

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

// State is what operators have taken out of service.
type State struct {
	appliance bool
	backends  model.Drains
}

func (s State) equal(other State) bool {
	return s.appliance == other.appliance && s.backends.Equal(other.backends)
}

const (
	fileName    = "drain.json"
	fileVersion = 1
)

// storedState is a stored format. Whatever a release has written, every later one must read.
type storedState struct {
	Version   int             `json:"version"`
	Appliance bool            `json:"appliance"`
	Backends  []admin.Backend `json:"backends,omitempty"`
	// Drains says when the Backends were drained, and when others were put back. Without it, the Backends count as
	// drained at the time when the file was written.
	Drains []storedDrain `json:"orders,omitempty"`
}

type storedDrain struct {
	Backend admin.Backend `json:"backend"`
	Drained bool          `json:"drained"`
	At      time.Time     `json:"at"`
}

// Load reads what the last process saved. It refuses a damaged file, because a guess might send traffic to a machine
// that is under maintenance.
func Load(stateDir string) (State, error) {
	path := filepath.Join(stateDir, fileName)
	info, err := os.Stat(path)
	if errors.Is(err, os.ErrNotExist) {
		return State{}, nil
	}
	if err != nil {
		return State{}, err
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return State{}, err
	}
	var stored storedState
	if err := json.Unmarshal(text, &stored); err != nil || stored.Version != fileVersion {
		return State{}, fmt.Errorf("%s is damaged, or from a later Weir; remove it to start in service", path)
	}

	var drains model.Drains
	for _, d := range stored.Drains {
		drains = append(drains, model.Drain{Backend: netip.AddrPort(d.Backend), Drained: d.Drained, At: d.At})
	}
	if stored.Drains == nil {
		for _, b := range stored.Backends {
			drains = append(drains, model.Drain{Backend: netip.AddrPort(b), Drained: true, At: info.ModTime()})
		}
	}
	return State{appliance: stored.Appliance, backends: drains.Merge(nil)}, nil
}

func (s State) write(stateDir string) error {
	stored := storedState{Version: fileVersion, Appliance: s.appliance, Backends: admin.DrainedBackends(s.backends)}
	for _, d := range s.backends {
		stored.Drains = append(stored.Drains, storedDrain{admin.Backend(d.Backend), d.Drained, d.At.UTC()})
	}
	text, err := json.Marshal(stored)
	if err != nil {
		return err
	}
	return renameio.WriteFile(filepath.Join(stateDir, fileName), text, 0o600, renameio.WithTempDir(stateDir))
}
