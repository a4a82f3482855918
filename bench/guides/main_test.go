package guides

import (
	"flag"
	"testing"

	"github.com/weir-lb/weir/bench/lab"
)

var binary string

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "6") // they mostly wait for timers
	lab.WithPrograms(func(weir string) {
		binary = weir
		m.Run()
	})
}
