package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"go.yaml.in/yaml/v3"

	"github.com/weir-lb/weir/ctrl/model"
)

const (
	// Aliases count each time that they are used, so a small file cannot stand for a huge one.
	maxValues     = 2_000_000
	maxMergeDepth = 16
	maxProblems   = 1000
)

// A reader walks the YAML tree, and collects every problem on the way.
type reader struct {
	problems       []problem
	budget         int
	vips, backends int             // so far, once for each port
	lines          map[string]int  // of each path that was visited
	failed         map[string]bool // the paths that have a problem
}

type problem struct {
	line          int
	path, message string
}

// report records a problem, unless that path or one around it already has one, of which this would follow.
func (r *reader) report(path, message string) {
	line := 0
	for at := path; ; at = at[:max(strings.LastIndexAny(at, ".["), 0)] {
		if r.failed[at] {
			return
		}
		if line == 0 {
			line = r.lines[at]
		}
		if at == "" {
			break
		}
	}
	r.failed[path] = true
	r.add(line, path, message)
}

func (r *reader) add(line int, path, message string) {
	if len(r.problems) < maxProblems {
		r.problems = append(r.problems, problem{max(line, 1), path, message})
	}
}

// A value is one node of the tree.
type value struct {
	*reader
	node *yaml.Node
	path string
}

func (v value) fail(message string) { v.report(v.path, message) }

// spend reports whether the walk may go on.
func (r *reader) spend(n int) bool {
	if r.budget -= n; r.budget < 0 {
		r.report("", fmt.Sprintf("has more than %d values once its aliases are expanded", maxValues))
	}
	return r.budget >= 0 && len(r.problems) < maxProblems && r.vips <= model.MaxVIPs && r.backends <= model.MaxBackends
}

func follow(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.Tag == "!!null" }

func (v value) child(path string, line int, node *yaml.Node) value {
	v.lines[path] = line
	return value{v.reader, follow(node), path}
}

func (v value) key(name string) string { return strings.TrimPrefix(v.path+"."+name, ".") }

// items reads a list. A single value stands for a list of one.
func (v value) items(read func(value)) {
	nodes := v.node.Content
	if v.node.Kind != yaml.SequenceNode {
		nodes = []*yaml.Node{v.node}
	}
	for i, node := range nodes {
		if v.spend(1) {
			read(v.child(fmt.Sprintf("%s[%d]", v.path, i), node.Line, node))
		}
	}
}

// keys maps each key of a mapping to what reads its value.
type keys map[string]func(value)

// fields reads a mapping, and returns the keys that had a value. Their letter case does not matter.
func (v value) fields(known keys) map[string]bool {
	given := make(map[string]bool)
	v.merge(v.node, known, given, 0)
	return given
}

// merge reads the keys of node that are not yet given, and then those of the mappings that it merges with <<.
func (v value) merge(node *yaml.Node, known keys, given map[string]bool, depth int) {
	if depth > maxMergeDepth {
		v.fail(fmt.Sprintf("merges itself with <<, or has more than %d merges inside each other", maxMergeDepth))
		return
	}
	if node.Kind != yaml.MappingNode {
		names := slices.Sorted(maps.Keys(known))
		v.fail(fmt.Sprintf("must be a mapping, such as {%s: ...}; its keys are %s", names[0], strings.Join(names, ", ")))
		return
	}
	var merged []*yaml.Node
	seen := make(map[string]int)
	for i := 0; i < len(node.Content) && v.spend(1); i += 2 {
		key, content := follow(node.Content[i]), node.Content[i+1]
		name, ok := match(key.Value, known)
		_, overridden := given[name]
		switch {
		case key.Tag == "!!merge" && follow(content).Kind == yaml.SequenceNode:
			merged = append(merged, follow(content).Content...)
		case key.Tag == "!!merge":
			merged = append(merged, content)
		case !ok && isNull(follow(content)) && has(node, "password"):
			v.add(key.Line, v.path, "has an unknown key without a value; if that is the rest of the password, quote the password")
		case !ok:
			v.add(key.Line, v.path, unknownKey(key.Value, known))
			// Its likely meaning is not also missing.
			if nearest, near := nearestKey(key.Value, known); near && !has(node, nearest) {
				v.failed[v.key(nearest)] = true
			}
		case seen[name] != 0:
			v.add(key.Line, v.key(name), fmt.Sprintf("is already set on line %d; keep one", seen[name]))
		case overridden:
		default:
			seen[name], given[name] = key.Line, !isNull(follow(content))
			if child := v.child(v.key(name), key.Line, content); given[name] {
				known[name](child)
			}
		}
	}
	for _, other := range merged {
		if !v.failed[v.path] && v.spend(1) {
			v.merge(follow(other), known, given, depth+1)
		}
	}
}

func has(mapping *yaml.Node, name string) bool {
	for i := 0; i < min(len(mapping.Content), 2*maxProblems); i += 2 {
		if strings.EqualFold(mapping.Content[i].Value, name) {
			return true
		}
	}
	return false
}

func match(text string, known keys) (string, bool) {
	if _, ok := known[text]; ok {
		return text, true
	}
	for name := range known {
		if strings.EqualFold(name, strings.TrimSpace(text)) {
			return name, true
		}
	}
	return "", false
}

// nearestKey also reports whether that is near enough to have been meant.
func nearestKey(text string, known keys) (string, bool) {
	text = strings.ToLower(text[:min(len(text), maxQuoted)])
	distance := func(name string) int { return levenshtein.ComputeDistance(text, strings.ToLower(name)) }
	nearest := slices.MinFunc(slices.Sorted(maps.Keys(known)), func(a, b string) int { return distance(a) - distance(b) })
	return nearest, distance(nearest) <= max(len(nearest)/2, 2)
}

func unknownKey(text string, known keys) string {
	if nearest, near := nearestKey(text, known); near {
		return fmt.Sprintf("unknown key %s; did you mean %q?", quote(text), nearest)
	}
	return fmt.Sprintf("unknown key %s; the keys here are %s", quote(text), strings.Join(slices.Sorted(maps.Keys(known)), ", "))
}

// require reports the keys that are missing.
func (v value) require(given map[string]bool, names ...string) {
	for _, name := range names {
		if !given[name] {
			v.report(v.key(name), "is required")
		}
	}
}
