package keys

import (
	"fmt"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/weir-lb/weir/appliance/internal/yamltext"
)

// A Node is one value of a document that is being read. The zero Node stands for a key that is left out.
type Node struct {
	reader *reader
	yaml   *yaml.Node
	path   string
}

// Path says where n is, as in vips[1].backends[0].
func (n Node) Path() string { return n.path }

// PathOf returns the path of a key within n.
func (n Node) PathOf(key string) string {
	if n.path == "" {
		return key
	}
	return n.path + "." + key
}

// Fail reports a problem with n as a whole.
func (n Node) Fail(message string) { n.reader.report(n.path, message) }

// Report reports a problem with a key, or with a longer path, within n. Only the first problem of a path is kept.
func (n Node) Report(key, message string) { n.reader.report(n.PathOf(key), message) }

// Failed reports whether a key within n has a problem.
func (n Node) Failed(key string) bool { return n.reader.failed[n.PathOf(key)] }

// Suppress drops later problems with a key within n, because their cause has been reported elsewhere.
func (n Node) Suppress(key string) { n.reader.failed[n.PathOf(key)] = true }

// Spend counts values against the document's limit.
func (n Node) Spend(values int) {
	n.reader.budget -= values
	if n.reader.budget < 0 {
		n.reader.report("", fmt.Sprintf("has more than %d values once its aliases are expanded", yamltext.MaxValues))
	}
}

// Stop skips the rest of the document. The caller must see to it that a problem is reported.
func (n Node) Stop() { n.reader.stopped = true }

// Stopped reports whether the rest of the document is skipped, because it is past a limit.
func (n Node) Stopped() bool {
	r := n.reader
	return r.stopped || r.budget < 0 || len(r.problems) >= maxProblems
}

// Items visits the items of a list. A single value stands for a list of one.
func (n Node) Items(visit func(item Node)) {
	if n.yaml == nil {
		return
	}
	items := n.yaml.Content
	if n.yaml.Kind != yaml.SequenceNode {
		items = []*yaml.Node{n.yaml}
	}
	for i, item := range items {
		n.Spend(1)
		if n.Stopped() {
			return
		}
		visit(n.child(n.itemPath(i), item.Line, item))
	}
}

func (n Node) itemPath(i int) string { return n.path + "[" + strconv.Itoa(i) + "]" }

func (n Node) child(path string, line int, content *yaml.Node) Node {
	n.reader.lines[path] = line
	return Node{n.reader, resolveAlias(content), path}
}

func parent(path string) string { return path[:max(strings.LastIndexAny(path, ".["), 0)] }

func resolveAlias(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.Tag == "!!null" }

// MaxQuoted is how many bytes of a user's text a message repeats.
const MaxQuoted = 60

// Quote makes a user's text safe, and short enough, for a message.
func Quote(text string) string {
	if len(text) > MaxQuoted {
		return strconv.Quote(text[:MaxQuoted]) + "..."
	}
	return strconv.Quote(text)
}
