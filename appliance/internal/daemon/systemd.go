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

// feedWatchdog resets systemd's watchdog for as long as the control loop answers. It does so even while the appliance
// is not ready, because a restart would not fix that.
func (a *appliance) feedWatchdog(ctx context.Context) {
	timeout, _ := daemon.SdWatchdogEnabled(false) // zero if there is no watchdog
	for timeout > 0 && ctx.Err() == nil {
		if faults, err := a.Faults(ctx); err == nil {
			a.notify(daemon.SdNotifyWatchdog + "\nSTATUS=" + unitStatus(faults))
		}
		select {
		case <-ctx.Done():
		case <-time.After(timeout / 4):
		}
	}
}

func unitStatus(faults []string) string {
	if len(faults) == 0 {
		return "Ready"
	}
	return "Not ready: " + strings.ReplaceAll(faults[0], "\n", " ")
}
