// Package config reads the appliance's file. It turns text into values and
// fills in defaults; whether those values make sense is for the model to say.
package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/fastpath"
	"github.com/weir-lb/weir/k8s"
)

const maxFileSize = 8 << 20

// DefaultBPFDir is where persist pins the programs and the flows.
const DefaultBPFDir = "/sys/fs/bpf/weir"

const (
	defaultPersistFor = time.Minute
	minPersistFor     = time.Second
	maxPersistFor     = 365 * 24 * time.Hour
)

// A File is a valid configuration.
type File struct {
	Name   string // empty for the host name
	Labels map[string]string
	Startup
	Model       model.Config
	Cluster     k8s.Settings
	Credentials Credentials // once it is placed

	PersistFor   time.Duration
	MetricsAllow []netip.Prefix // nil for the default

	placements     []placement // of Model.Peers
	groupPasswords []string    // the files of Model.Groups
	keyFile        string
}

// Startup holds the settings that a reload cannot change.
type Startup struct {
	Interfaces    []string
	XDPMode       fastpath.XDPMode
	CPUs          []int
	BusyPoll      bool
	ZeroCopy      bool
	MaxFlows      int
	StateDir      string // empty if the file names none
	Express       bool
	Persist       fastpath.Persistence
	BPFDir        string
	MetricsListen string // empty for no listener
	API           API
	FlowLogFile   string // empty for standard output
	Kubernetes    Kubernetes
}

// Changed returns the keys in which s and other differ.
func (s Startup) Changed(other Startup) []string {
	var keys []string
	for key, same := range map[string]bool{
		"interface":     slices.Equal(s.Interfaces, other.Interfaces),
		"xdpMode":       s.XDPMode == other.XDPMode,
		"workers":       slices.Equal(s.CPUs, other.CPUs) && s.BusyPoll == other.BusyPoll,
		"zeroCopy":      s.ZeroCopy == other.ZeroCopy,
		"maxFlows":      s.MaxFlows == other.MaxFlows,
		"stateDir":      s.StateDir == other.StateDir,
		"express":       s.Express == other.Express,
		"persist":       s.Persist == other.Persist,
		"bpfDir":        s.BPFDir == other.BPFDir,
		"metricsListen": s.MetricsListen == other.MetricsListen,
		"apiListen":     s.API.Listen == other.API.Listen,
		"apiTLS":        s.API.CertFile == other.API.CertFile && s.API.KeyFile == other.API.KeyFile,
		"apiTokenFile":  s.API.TokenFile == other.API.TokenFile,
		"flowLogFile":   s.FlowLogFile == other.FlowLogFile,
		"kubernetes":    s.Kubernetes == other.Kubernetes,
	} {
		if !same {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

// Load reads a file. If that is invalid, the error has a line for each problem.
func Load(path string) (*File, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(f, maxFileSize+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxFileSize {
		return nil, fmt.Errorf("%s: larger than the limit of %d MiB", path, maxFileSize>>20)
	}
	return parse(path, text)
}

func parse(name string, text []byte) (*File, error) {
	if err := CheckDensity(name, text); err != nil {
		return nil, err
	}
	root, err := parseYAML(text)
	if err != nil {
		return nil, errors.Join(SyntaxError(name, err), pasted(name, text))
	}
	r := &reader{budget: maxValues, lines: make(map[string]int), failed: make(map[string]bool)}
	file := r.file(value{reader: r, node: root})
	if len(r.problems) == 0 {
		return file, nil
	}

	slices.SortStableFunc(r.problems, func(a, b problem) int { return cmp.Compare(a.line, b.line) })
	var errs []error
	for _, p := range r.problems {
		errs = append(errs, fmt.Errorf("%s:%d: %s", name, p.line, strings.TrimPrefix(p.path+": "+p.message, ": ")))
	}
	if len(errs) >= maxProblems {
		errs = append(errs, fmt.Errorf("%s: stopped after %d problems", name, maxProblems))
	}
	return nil, errors.Join(append(errs, pasted(name, text))...)
}

var pasteTrace = regexp.MustCompile("(?m)^```|(^ *|[:-])\u00a0")

// pasted names what a copy from a web page leaves in a file that has failed, since the other errors only follow from that.
func pasted(name string, text []byte) error {
	at := pasteTrace.FindIndex(text)
	if at == nil {
		return nil
	}
	line := 1 + bytes.Count(text[:at[0]], []byte("\n"))
	if text[at[0]] == '`' {
		return fmt.Errorf("%s:%d: has a Markdown fence; remove that line", name, line)
	}
	return fmt.Errorf("%s:%d: has a no-break space, which YAML takes for text; type a plain one", name, line)
}

// CheckDensity bounds the parser's memory: it makes a whole tree before anything can count it, with at most two nodes for each separator.
func CheckDensity(name string, text []byte) error {
	separators := 0
	for i, c := range text {
		switch c {
		case ',', '[', '{':
			separators++
		case ':', '-', '?':
			if i+1 < len(text) && text[i+1] <= ' ' {
				separators++
			}
		}
	}
	if separators > maxValues {
		return fmt.Errorf("%s: has more than %d values and separators", name, maxValues)
	}
	return nil
}

// parseYAML returns the one document that has any content.
func parseYAML(text []byte) (*yaml.Node, error) {
	var root *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, errors.New("is empty; it needs at least the key interface")
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, err
		case isNull(document.Content[0]):
		case root != nil:
			return nil, fmt.Errorf("line %d: a second document begins; merge it into the first", document.Line)
		default:
			root = document.Content[0]
		}
	}
}

var syntaxPrefix = regexp.MustCompile(`^(?:yaml: )?(?:line (\d+): )?`)

// SyntaxError puts an error of the YAML parser in the form of the others, and keeps secrets out of it.
func SyntaxError(name string, err error) error {
	prefix := syntaxPrefix.FindStringSubmatch(err.Error())
	if line, err := strconv.Atoi(prefix[1]); err == nil {
		name = fmt.Sprintf("%s:%d", name, line)
	}
	message := strings.TrimPrefix(err.Error(), prefix[0])
	if strings.Contains(message, "cannot start any token") {
		message += "; indent with spaces, not tabs, and quote a value that starts with a symbol"
	}
	if strings.HasPrefix(message, "unknown anchor") { // whose name may be a password
		message = "an alias names no anchor; quote a value that starts with *"
	}
	return fmt.Errorf("%s: %s", name, message)
}
