// Package lab builds hosts, links and routers in private network namespaces,
// and runs Weir and its peers in them. It needs root.
//
// Nothing in a lab touches the machine's own network, and nothing outlives the
// process, even if that is killed: namespaces have no names, and children die
// with their parent.
package lab

import (
	"cmp"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"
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

// Patience is how long the lab waits for something that should happen at once.
const Patience = 20 * time.Second

// Eventually waits until check returns nil, and fails with its last error if it does not.
func Eventually(t T, check func() error) {
	t.Helper()
	Within(t, Patience, check)
}

// Within is Eventually for something that takes its time.
func Within(t T, limit time.Duration, check func() error) {
	t.Helper()
	deadline := time.Now().Add(limit)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			t.Fatalf("after %v: %v", limit, err)
		}
		time.Sleep(20 * time.Millisecond)
	}
}

// Check fails on an error.
func Check(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// Equal returns an error unless got is want.
func Equal[V comparable](what string, got, want V) error {
	if got != want {
		return fmt.Errorf("%s: got %v, want %v", what, got, want)
	}
	return nil
}

// Contains returns an error unless text has all the parts.
func Contains(text string, parts ...string) error {
	for _, part := range parts {
		if !strings.Contains(text, part) {
			return fmt.Errorf("%q is missing from:\n%s", part, cmp.Or(text, "(nothing)"))
		}
	}
	return nil
}

// TempDir returns a folder that is removed at the end. Its path is short enough for a Unix socket.
func TempDir(t T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "weir-")
	Check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

// WriteFile returns the path.
func WriteFile(t T, path, text string) string {
	t.Helper()
	Check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}
