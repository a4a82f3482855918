package guides

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/weir-lb/weir/bench/lab"
)

const (
	configDir  = "/etc/weir"
	configFile = configDir + "/weir.yaml"
)

// A terminal is a reader's shell on one machine. Lab hosts share a file system, so each terminal has a folder that
// stands for /etc/weir, the home folder and the working folder. The lab is root already, so sudo does nothing.
type terminal struct {
	t    *testing.T
	host *lab.Host
	dir  string
}

func newTerminal(t *testing.T, host *lab.Host) terminal {
	t.Helper()
	return terminal{t: t, host: host, dir: lab.TempDir(t)}
}

func (term terminal) path(name string) string { return filepath.Join(term.dir, name) }

func (term terminal) localize(text string) string {
	return strings.ReplaceAll(text, configDir, term.dir)
}

// shell returns the arguments with which env runs a script, without the variables of the machine around the lab.
func (term terminal) shell(script string) []string {
	return []string{
		"--ignore-environment", "--chdir", term.dir,
		"PATH=" + filepath.Dir(binary) + ":" + os.Getenv("PATH"),
		"HOME=" + term.dir,
		"GORACE=" + os.Getenv("GORACE"),
		"WEIR_STATE_DIR=" + term.path("state"),
		"sh", "-ec", `sudo() { "$@"; }; ` + term.localize(script),
	}
}

// save writes the appliance's file.
func (term terminal) save(text string) {
	term.t.Helper()
	lab.WriteFile(term.t, term.localize(configFile), term.localize(text))
}

// copyTo does what a reader would do with scp.
func (term terminal) copyTo(other terminal, name string) {
	term.t.Helper()
	term.run(fmt.Sprintf("cp -p %s %s", name, other.path(name)))
}

// run runs commands that must succeed, and returns their output.
func (term terminal) run(script string) string {
	term.t.Helper()
	return term.host.Run(term.t, "env", term.shell(script)...)
}

// retry repeats commands until they succeed.
func (term terminal) retry(script string) {
	term.t.Helper()
	term.await(script, func(string) error { return nil })
}

func (term terminal) await(script string, check func(output string) error) {
	term.t.Helper()
	lab.Within(term.t, 3*lab.Patience, func() error {
		output, err := term.host.Try(term.t, "env", term.shell(script)...)
		if err == nil {
			err = check(output)
		}
		if err != nil {
			time.Sleep(100 * time.Millisecond) // each attempt starts a program, which would starve the rest
			return fmt.Errorf("%s: %s: %w\nit printed:\n%s", term.host.Name, script, err, output)
		}
		return nil
	})
}

// start runs a command that stays in the foreground. It takes the shell's place, so that it dies with the test.
func (term terminal) start(command string) {
	term.t.Helper()
	term.host.Start(term.t, "env", term.shell("exec "+strings.TrimPrefix(command, "sudo "))...)
}

// expect repeats the command of an example until it prints the example's lines, in their order.
// Other lines may come between them, spacing does not count, and "..." stands for any text.
func (term terminal) expect(example string) {
	term.t.Helper()
	command, shown, _ := strings.Cut(strings.TrimPrefix(example, "$ "), "\n")
	var lines []string
	for line := range strings.Lines(squeeze(shown)) {
		lines = append(lines, "^"+strings.ReplaceAll(regexp.QuoteMeta(line), `\.\.\.`, ".*"))
	}
	want := regexp.MustCompile("(?m)" + strings.Join(lines, "(?s:.*)"))
	term.await(command, func(output string) error {
		if !want.MatchString(squeeze(output)) {
			return fmt.Errorf("want:\n%s", shown)
		}
		return nil
	})
}

// squeeze leaves one space between the words of each line.
func squeeze(text string) string {
	var squeezed strings.Builder
	for line := range strings.Lines(text) {
		squeezed.WriteString(strings.Join(strings.Fields(line), " ") + "\n")
	}
	return squeezed.String()
}
