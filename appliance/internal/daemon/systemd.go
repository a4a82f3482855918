package daemon

import (
	"context"
	"strings"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
)

// notify does nothing unless systemd has started this process, and wants to hear from it.
func (a *appliance) notify(state string) {
	if _, err := daemon.SdNotify(false, state); err != nil {
		a.log.Warn("cannot tell systemd of the appliance's state", "error", err)
	}
}

// feedWatchdog does so for as long as the control loop answers. A fault is no reason for a restart, which would not mend it.
func (a *appliance) feedWatchdog(ctx context.Context) {
	patience, _ := daemon.SdWatchdogEnabled(false) // zero if there is none
	for patience > 0 && ctx.Err() == nil {
		if faults, err := a.Faults(ctx); err == nil && len(faults) > 0 {
			a.notify(daemon.SdNotifyWatchdog + "\nSTATUS=Not ready: " + strings.ReplaceAll(faults[0], "\n", " "))
		} else if err == nil {
			a.notify(daemon.SdNotifyWatchdog + "\nSTATUS=Ready")
		}
		select {
		case <-ctx.Done():
		case <-time.After(patience / 4):
		}
	}
}
