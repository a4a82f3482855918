package router

import (
	"os"
	"testing"

	"github.com/weir-lb/weir/bench/lab"
)

func TestTheManualShowsTheConfigurationsThatAreTested(t *testing.T) {
	text, err := os.ReadFile("../../docs/guides/bgp.md")
	lab.Check(t, err)
	lab.Check(t, lab.Contains(string(text), "\n"+frrConfig+"```", "\n"+birdConfig+"```"))
}
