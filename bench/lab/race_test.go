package lab_test

import (
	"testing"

	"github.com/weir-lb/weir/bench/lab"
)

func TestARaceReportFailsTheLabHoweverItsProgramEnds(t *testing.T) {
	const report = "echo 'WARNING: DATA' RACE" // split, or the logged command would look like a report
	for name, use := range map[string]func(lab.T, *lab.Host, string){
		"its error is ignored": func(t lab.T, h *lab.Host, script string) {
			_, _ = h.Try(t, "sh", "-c", script)
		},
		"it is killed": func(t lab.T, h *lab.Host, script string) {
			p := h.Start(t, "sh", "-c", script+"; echo done; exec sleep infinity")
			lab.Eventually(t, func() error { return lab.Contains(p.Output(), "done") })
			p.Kill()
		},
	} {
		for script, want := range map[string]bool{"true": true, report: false} {
			passed := lab.Run(func(t lab.T) { use(t, lab.NewHost(t, "host"), script) })
			if passed != want {
				t.Errorf("%s, after %q: the lab passed: %v, want %v", name, script, passed, want)
			}
		}
	}
}
