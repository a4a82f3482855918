package daemon

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"

	"github.com/google/renameio/v2"

	"github.com/weir-lb/weir/appliance/internal/admin"
	"github.com/weir-lb/weir/ctrl/model"
)

// savedDrain is a stored format. Whatever a release has written, every later one must read.
type savedDrain struct {
	Version   int             `json:"version"`
	Appliance bool            `json:"appliance"`
	Backends  []admin.Backend `json:"backends,omitempty"`
}

const (
	drainName    = "drain.json"
	drainVersion = 1
)

// loadDrain does not guess: what is being worked on must not take traffic.
func loadDrain(stateDir string) (saved savedDrain, err error) {
	path := filepath.Join(stateDir, drainName)
	text, err := os.ReadFile(path)
	if errors.Is(err, os.ErrNotExist) {
		return saved, nil
	} else if err != nil {
		return saved, err
	}
	if json.Unmarshal(text, &saved) != nil || saved.Version != drainVersion {
		return savedDrain{}, fmt.Errorf("%s is damaged, or from a later Weir; remove it to start in service", path)
	}
	return saved, nil
}

func saveDrain(stateDir string, saved savedDrain) error {
	saved.Version = drainVersion
	text, err := json.Marshal(saved)
	if err != nil {
		return err
	}
	return renameio.WriteFile(filepath.Join(stateDir, drainName), text, 0o600, renameio.WithTempDir(stateDir))
}

// Drain takes a backend or the appliance out of service, or puts it back. Either outlasts a restart.
func (a *appliance) Drain(ctx context.Context, r admin.DrainRequest) (err error) {
	a.draining.Lock()
	defer a.draining.Unlock()
	next, whole := a.drain, r.Backend == admin.Backend{}
	if whole {
		next.Appliance, err = r.Drained, a.checkRelief(ctx, r)
	} else {
		next.Backends, err = a.drainedBackends(ctx, r)
	}
	if err == nil {
		err = saveDrain(a.stateDir, next)
	}
	if err != nil {
		return err
	}
	held, err := a.useDrain(context.WithoutCancel(ctx), next)
	if a.source != nil {
		a.source.Report()
	}
	if err == nil && whole && !r.Drained && held {
		return errors.New("the appliance stays drained, since its Appliance object has spec.drain; remove that")
	}
	return err
}

func (a *appliance) checkRelief(ctx context.Context, r admin.DrainRequest) error {
	if !r.Drained || r.Force || a.source == nil {
		return nil
	}
	s, err := a.Status(ctx)
	if err == nil && s.Ready {
		err = a.source.CheckRelief(s.Name, s.Sessions() > 0)
	}
	if err != nil {
		return fmt.Errorf("%w; to drain it all the same, add --force", err)
	}
	return nil
}

// drainedBackends returns the list as r would leave it.
func (a *appliance) drainedBackends(ctx context.Context, r admin.DrainRequest) ([]admin.Backend, error) {
	rest := slices.DeleteFunc(slices.Clone(a.drain.Backends), r.Backend.Covers)
	wider := slices.IndexFunc(rest, func(b admin.Backend) bool { return b.Covers(r.Backend) })
	vips, err := a.VIPs(ctx)
	switch known := len(r.Backend.Uses(vips)) > 0; {
	case err != nil:
		return nil, err
	case r.Drained && !known:
		return nil, fmt.Errorf("no VIP has the backend %s; name it as 'weir backends' does, which is without a port for a range", r.Backend)
	case r.Drained && wider < 0:
		rest = append(rest, r.Backend)
	case !r.Drained && wider >= 0:
		return nil, fmt.Errorf("all of %s is drained; undrain that", rest[wider])
	case !r.Drained && !known && len(rest) == len(a.drain.Backends):
		return nil, fmt.Errorf("%s is not drained, and no VIP has it; see 'weir status'", r.Backend)
	}
	slices.SortFunc(rest, func(a, b admin.Backend) int { return netip.AddrPort(a).Compare(netip.AddrPort(b)) })
	return rest, nil
}

// useDrain reports whether the cluster wants the appliance drained, whatever saved says.
func (a *appliance) useDrain(ctx context.Context, saved savedDrain) (held bool, err error) {
	var backends []netip.AddrPort
	for _, b := range saved.Backends {
		backends = append(backends, netip.AddrPort(b))
	}
	a.mu.Lock()
	a.drain, a.status.DrainedBackends = saved, saved.Backends
	a.mu.Unlock()
	if err := a.Apply(ctx, model.Change{DrainedBackends: &backends}); err != nil {
		return false, err
	}
	return a.applyDrain(ctx, saved.Appliance)
}
