package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/weir-lb/weir/appliance/internal/admin"
	"github.com/weir-lb/weir/ctrl"
	"github.com/weir-lb/weir/fastpath"
	"github.com/weir-lb/weir/k8s"
)

// UsualFile is where the package puts the configuration.
const UsualFile = "/etc/weir/weir.yaml"

// Examine checks all that a file needs, or with interfaces only those. Without either, it takes the running appliance's file.
func Examine(ctx context.Context, folders Folders, path string, interfaces []string) ([]fastpath.Finding, error) {
	running, absent := admin.ReadStatus(ctx, folders.Choose(""))
	if len(interfaces) > 0 {
		return fastpath.Examine(fastpath.Config{Interfaces: interfaces, PinDir: running.Config.BPFDir}, running.Interfaces)
	}
	path = cmp.Or(path, running.Config.File, UsualFile)
	file, err := loadFile(path, running.Name)
	if _, missing := os.Stat(path); missing != nil {
		return nil, fmt.Errorf("%w; name the file with --config, or an interface with --interface", missing)
	} else if err != nil {
		return nil, err
	}
	if absent != nil {
		running, absent = admin.ReadStatus(ctx, folders.Choose(file.StateDir))
	}
	engine := engineOf(file, running.Config.BPFDir != "", nil)
	engine.Owner = canonicalPath(folders.Choose(file.StateDir))
	findings, err := fastpath.Examine(engine, running.Interfaces)
	find := func(grade fastpath.Grade, check, message, mend string) {
		findings = append(findings, fastpath.Finding{Grade: grade, Check: check, Message: message, Mend: mend})
	}
	if file.Kubernetes.Enabled {
		user, denials, err := k8s.Denials(ctx, sourceOptions(file))
		for _, d := range denials {
			find(map[bool]fastpath.Grade{true: fastpath.Doubtful, false: fastpath.Broken}[d.Optional], "rbac", d.Message, d.Fix)
		}
		if err != nil {
			find(fastpath.Broken, "rbac", err.Error(), "weir-controller appliance-kubeconfig --name "+file.Cluster.Name+" kubeconfig  # as the cluster's administrator; then copy that here")
		} else if len(denials) == 0 {
			find(fastpath.Sound, "rbac", user+" may do all that an appliance needs", "")
		}
	}
	warnings, _ := ctrl.Preflight(file.Model, file.Interfaces) // a missing interface has its own finding
	for _, warning := range warnings {
		find(fastpath.Doubtful, "config", warning, "")
	}
	for _, warning := range running.AllWarnings() {
		if !slices.Contains(warnings, warning) {
			find(fastpath.Doubtful, "appliance", warning, "")
		}
	}
	for _, fault := range running.Faults {
		find(fastpath.Doubtful, "appliance", "not ready: "+fault, "weir status")
	}
	switch {
	case running.Ready:
		find(fastpath.Sound, "appliance", running.Name+" is running, and ready", "")
	case absent != nil && !errors.Is(absent, admin.ErrNotRunning):
		find(fastpath.Doubtful, "appliance", absent.Error(), "sudo weir status")
	}
	return findings, err
}
