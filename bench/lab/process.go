package lab

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"
)

// No command of a lab runs for longer than this, unless it is meant to stay.
const commandTimeout = 2 * time.Minute

// A Process is a program that runs in a host.
type Process struct {
	cmd    *exec.Cmd
	output buffer
	done   chan struct{}
	err    error
	quiet  bool
}

type buffer struct {
	sync.Mutex
	bytes bytes.Buffer
}

func (b *buffer) Write(p []byte) (int, error) {
	b.Lock()
	defer b.Unlock()
	return b.bytes.Write(p)
}

// Start runs a program until it ends or the lab does. If the lab fails, the program's output is logged.
// A report of the race detector in that output fails the lab.
func (h *Host) Start(t T, program string, args ...string) *Process {
	t.Helper()
	p := h.start(t, exec.Command(program, args...))
	t.Cleanup(func() {
		p.Kill()
		p.failOnRace(t)
		if t.Failed() {
			output := p.Output()
			if p.quiet {
				output = output[max(len(output)-1000, 0):]
			}
			t.Logf("%s: %s:\n%s", h.Name, p.cmd, output)
		}
	})
	return p
}

func (h *Host) start(t T, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{cmd: cmd, done: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = &p.output, &p.output
	cmd.WaitDelay = Patience
	cmd.SysProcAttr = cmp.Or(cmd.SysProcAttr, new(syscall.SysProcAttr))
	cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
	cmd.SysProcAttr.Setpgid = true
	err := h.launcher.do(func() error { return h.Do(p.cmd.Start) })
	if errors.Is(err, exec.ErrNotFound) {
		t.Fatalf("%v; the Makefile's targets install what they need", err)
	}
	Check(t, err)
	go func() {
		p.err = p.cmd.Wait()
		close(p.done)
	}()
	return p
}

// Try runs a program to its end, and returns its output and how it ended.
func (h *Host) Try(t T, program string, args ...string) (string, error) {
	t.Helper()
	p := h.start(t, exec.Command(program, args...))
	err := p.wait(commandTimeout)
	p.failOnRace(t)
	return p.Output(), err
}

// failOnRace reads the output, because many tests kill a program, or expect it to fail.
func (p *Process) failOnRace(t T) {
	t.Helper()
	if _, report, found := strings.Cut(p.Output(), "WARNING: DATA RACE"); found {
		t.Fatalf("%s has a data race:%s", p.cmd, report)
	}
}

// Run is Try for a program that must succeed.
func (h *Host) Run(t T, program string, args ...string) string {
	t.Helper()
	output, err := h.Try(t, program, args...)
	if err != nil {
		t.Fatalf("%s: %s %s: %v\n%s", h.Name, program, strings.Join(args, " "), err, output)
	}
	return output
}

// Sh runs lines of shell, all of which must succeed.
func (h *Host) Sh(t T, lines ...string) string {
	t.Helper()
	return h.Run(t, "sh", "-ec", strings.Join(lines, "\n"))
}

// Quiet limits what a failure logs to the end of the output.
func (p *Process) Quiet() { p.quiet = true }

// PID returns the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Output returns all that the process has printed.
func (p *Process) Output() string {
	p.output.Lock()
	defer p.output.Unlock()
	return p.output.bytes.String()
}

// Signal sends a signal.
func (p *Process) Signal(t T, signal os.Signal) {
	t.Helper()
	Check(t, p.cmd.Process.Signal(signal))
}

// Stop ends the process as an operator would.
func (p *Process) Stop(t T) {
	t.Helper()
	p.Signal(t, syscall.SIGTERM)
	Check(t, p.Wait())
}

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// wasKilled reports whether SIGKILL ended a process that has exited.
func (p *Process) wasKilled() bool {
	status, _ := p.cmd.ProcessState.Sys().(syscall.WaitStatus)
	return status.Signal() == syscall.SIGKILL
}

// Wait returns how the process ended. One that outlasts the lab's Patience is killed.
func (p *Process) Wait() error { return p.wait(Patience) }

func (p *Process) wait(timeout time.Duration) error {
	select {
	case <-p.done:
		return p.err
	case <-time.After(timeout):
		p.Kill()
		return fmt.Errorf("still running after %v", timeout)
	}
}

// Kill ends the process and its children, and waits for it.
func (p *Process) Kill() {
	if !p.Exited() {
		_ = syscall.Kill(-p.PID(), syscall.SIGKILL) // it may have ended just now
	}
	<-p.done
}
