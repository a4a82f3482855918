package daemon

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
)

// savedDrain is a stored format. Whatever a release has written, every later one must read.
type savedDrain struct {
	Version   int  `json:"version"`
	Appliance bool `json:"appliance"`
}

const (
	drainName    = "drain.json"
	drainVersion = 1
)

// loadDrain does not guess: an appliance that is being worked on must not take traffic.
func loadDrain(stateDir string) (bool, error) {
	path := filepath.Join(stateDir, drainName)
	text, err := os.ReadFile(path)
	if errors.Is(err, os.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	var saved savedDrain
	if json.Unmarshal(text, &saved) != nil || saved.Version != drainVersion {
		return false, fmt.Errorf("%s is damaged, or from a later Weir; remove it to start in service", path)
	}
	return saved.Appliance, nil
}

func saveDrain(stateDir string, drained bool) error {
	text, err := json.Marshal(savedDrain{drainVersion, drained})
	if err != nil {
		return err
	}
	return renameio.WriteFile(filepath.Join(stateDir, drainName), text, 0o600, renameio.WithTempDir(stateDir))
}

// Drain takes the appliance out of service, or puts it back. Either outlasts a restart.
func (a *appliance) Drain(ctx context.Context, drained, force bool) error {
	a.draining.Lock()
	defer a.draining.Unlock()
	if drained && !force && a.source != nil {
		s, err := a.Status(ctx)
		if err == nil && s.Ready {
			err = a.source.CheckRelief(s.Name, s.Sessions() > 0)
		}
		if err != nil {
			return fmt.Errorf("%w; to drain it all the same, add --force", err)
		}
	}
	if err := saveDrain(a.stateDir, drained); err != nil {
		return err
	}
	held, err := a.ApplyDrain(context.WithoutCancel(ctx), drained)
	if a.source != nil {
		a.source.Report()
	}
	if err == nil && !drained && held {
		return errors.New("the appliance stays drained, since its Appliance object has spec.drain; remove that")
	}
	return err
}
