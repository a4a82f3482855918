package ctrl

import (
	"slices"
	"time"

	"github.com/weir-lb/weir/ctrl/internal/nexthop"
	"github.com/weir-lb/weir/ctrl/internal/warnings"
)

// problems is what is wrong with the appliance. It is kept so that each problem is logged once, when it arises.
type problems struct {
	faults     []string // why some traffic would be lost, and so nothing is announced
	warnings   []string // in order
	unanswered bool     // ARP and NDP are not answered on some link

	pressureDue time.Time
}

// pressureInterval paces a look at every VIP.
const pressureInterval = time.Second

func (l *loop) checkPressure(now time.Time) {
	if now.Before(l.problems.pressureDue) {
		return
	}
	l.problems.pressureDue = now.Add(pressureInterval)
	l.pressure.Update(l.out.forwarder.Pressures())
}

func (l *loop) checkFaults() {
	faults := l.out.forwarder.Faults()
	if !slices.ContainsFunc(l.host.Links, func(link nexthop.Link) bool { return link.Up }) {
		faults = append(faults, "no interface has a link; see 'ip link'")
	}
	if slices.Equal(faults, l.problems.faults) {
		return
	}
	for _, fault := range faults {
		l.log.Error("not ready", "reason", fault)
	}
	if len(faults) == 0 {
		l.log.Info("ready again")
	}
	l.problems.faults = faults
	l.pending.answers = true
}

func (l *loop) checkWarnings() {
	if !l.config.given {
		return
	}
	current := warnings.Of(warnings.Setup{
		Addresses: l.groupSources(),
		Bound:     l.neighbours.Bound(),
		PathTo:    l.observer.Path,
		FewPorts:  l.ports.Few(),
	})
	for _, warning := range current {
		if _, logged := slices.BinarySearch(l.problems.warnings, warning); !logged {
			l.log.Warn(warning)
		}
	}
	l.problems.warnings = slices.Compact(current)
}
