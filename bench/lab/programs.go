package lab

import (
	"log"
	"os"
	"os/exec"
	"path/filepath"
)

// WithPrograms calls f with the path of weir, which has weir-controller beside it.
// WEIR_BIN names the program; without that, both are built.
func WithPrograms(f func(weir string)) {
	// By default, a program with the race detector runs on after a report, and waits a second before it ends.
	if err := os.Setenv("GORACE", "atexit_sleep_ms=0 halt_on_error=1"); err != nil {
		log.Panic(err)
	}
	if weir := os.Getenv("WEIR_BIN"); weir != "" {
		f(weir)
		return
	}
	dir, err := os.MkdirTemp("", "weir-")
	if err != nil {
		log.Panic(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	const module = "github.com/weir-lb/weir"
	build := exec.Command("go", "build", "-o", dir, module+"/appliance/cmd/weir", module+"/k8s/cmd/weir-controller")
	if output, err := build.CombinedOutput(); err != nil {
		log.Panicf("%v\n%s", err, output)
	}
	f(filepath.Join(dir, "weir"))
}
