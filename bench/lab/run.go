package lab

import (
	"fmt"
	"os"
	"runtime"
	"slices"
)

// T is the part of testing.TB that a lab uses. Programs get one from Run.
type T interface {
	Helper()
	Cleanup(func())
	Failed() bool
	Fatalf(format string, args ...any)
	Logf(format string, args ...any)
}

// Run calls f like a test: Fatalf ends it, and its clean-ups run. It reports whether f succeeded.
func Run(f func(T)) bool {
	p := new(program)
	p.call(func() { f(p) })
	for _, cleanup := range slices.Backward(p.cleanups) {
		p.call(cleanup)
	}
	return !p.failed
}

type program struct {
	cleanups []func()
	failed   bool
}

func (p *program) call(f func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		f()
	}()
	<-done
}

func (p *program) Helper()          {}
func (p *program) Cleanup(f func()) { p.cleanups = append(p.cleanups, f) }
func (p *program) Failed() bool     { return p.failed }

func (p *program) Logf(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

func (p *program) Fatalf(format string, args ...any) {
	p.Logf(format, args...)
	p.failed = true
	runtime.Goexit()
}
