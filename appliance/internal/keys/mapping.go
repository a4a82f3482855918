package keys

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"go.yaml.in/yaml/v3"
)

const maxMergeDepth = 16

// A Mapping is the Type of a mapping with fixed keys. The keys' letter case does not matter, and << merges work.
type Mapping[T any] struct {
	// Name is that of its definition in the schema. A mapping without a name is described where it is used.
	Name string
	Keys Table[T]
	// Strict refuses a key that has no value. Otherwise such a key counts as left out.
	Strict bool
	// Finish, unless nil, runs after the keys are read. It checks them against each other, and completes the target.
	Finish func(Fields, *T)
}

// Fields is a mapping that has been read.
type Fields struct {
	Node
	hasValue map[string]bool // for each key that is written
}

// Has reports whether the key has a value.
func (f Fields) Has(key string) bool { return f.hasValue[key] }

// Written reports whether the key is there, with or without a value.
func (f Fields) Written(key string) bool {
	_, written := f.hasValue[key]
	return written
}

// Require reports a problem unless the key has a value.
func (f Fields) Require(key string) {
	if !f.Has(key) {
		f.Report(key, "is required")
	}
}

// Read reads n into target.
func (m Mapping[T]) Read(n Node, target *T) Fields {
	fields := Fields{n, make(map[string]bool)}
	m.Keys.readDefaults(n, target)
	m.readMerged(fields, n.yaml, target, 0)
	for _, k := range m.Keys {
		if m.Strict && fields.Written(k.Name) && !fields.Has(k.Name) {
			fields.Report(k.Name, "has no value; give it one, or remove the key")
		}
		if k.Required {
			fields.Require(k.Name)
		}
	}
	if m.Finish != nil {
		m.Finish(fields, target)
	}
	return fields
}

func (m Mapping[T]) read(n Node, target *T) { m.Read(n, target) }

func (m Mapping[T]) needsRestart(a, b *T, _ bool) bool { return len(m.Keys.NeedRestart(a, b)) > 0 }

// readMerged reads the keys of mapping, and then those of the mappings that it merges with <<. The first value wins.
func (m Mapping[T]) readMerged(f Fields, mapping *yaml.Node, target *T, depth int) {
	if depth > maxMergeDepth {
		f.Fail(fmt.Sprintf("merges itself with <<, or has more than %d merges inside each other", maxMergeDepth))
		return
	}
	if mapping.Kind != yaml.MappingNode {
		names := m.Keys.names()
		f.Fail(fmt.Sprintf("must be a mapping, such as {%s: ...}; its keys are %s", names[0], strings.Join(names, ", ")))
		return
	}
	for _, merged := range m.readKeys(f, mapping, target) {
		f.Spend(1)
		if f.Stopped() || f.reader.failed[f.path] {
			return
		}
		m.readMerged(f, resolveAlias(merged), target, depth+1)
	}
}

// readKeys reads those keys of mapping that f does not have yet, and returns what the mapping merges.
func (m Mapping[T]) readKeys(f Fields, mapping *yaml.Node, target *T) (merges []*yaml.Node) {
	lines := make(map[string]int)
	for pair := range slices.Chunk(mapping.Content, 2) {
		f.Spend(1)
		if f.Stopped() {
			break
		}
		name := resolveAlias(pair[0])
		value := resolveAlias(pair[1])
		key := m.find(name.Value)
		switch {
		case name.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
			merges = append(merges, value.Content...)
		case name.Tag == "!!merge":
			merges = append(merges, value)
		case key == nil:
			m.reportUnknown(f, mapping, name, value)
		case lines[key.Name] != 0:
			f.reader.add(name.Line, f.PathOf(key.Name), fmt.Sprintf("is already set on line %d; keep one", lines[key.Name]))
		case !f.Written(key.Name):
			lines[key.Name] = name.Line
			f.hasValue[key.Name] = !isNull(value)
			child := f.child(f.PathOf(key.Name), name.Line, value)
			if f.Has(key.Name) {
				key.Value.read(child, target)
			}
		}
	}
	return merges
}

func (m Mapping[T]) find(name string) *Key[T] {
	name = strings.TrimSpace(name)
	for i := range m.Keys {
		if strings.EqualFold(m.Keys[i].Name, name) {
			return &m.Keys[i]
		}
	}
	return nil
}

func (m Mapping[T]) reportUnknown(f Fields, mapping, name, value *yaml.Node) {
	// Between braces, a comma in a bare password starts a new key, which a message must not repeat.
	if isNull(value) && hasKey(mapping, "password") {
		f.reader.add(name.Line, f.path,
			"has an unknown key without a value; if that is the rest of the password, quote the password")
		return
	}
	names := m.Keys.names()
	hint := "the keys here are " + strings.Join(names, ", ")
	if meant, ok := nearest(name.Value, names); ok {
		hint = fmt.Sprintf("did you mean %q?", meant)
		if !hasKey(mapping, meant) {
			f.Suppress(meant) // or it would also be reported as missing
		}
	}
	f.reader.add(name.Line, f.path, fmt.Sprintf("unknown key %s; %s", Quote(name.Value), hint))
}

// hasKey looks no further than a mapping can be read, so that a huge one does not take quadratic time.
func hasKey(mapping *yaml.Node, name string) bool {
	for i := 0; i < min(len(mapping.Content), 2*maxProblems); i += 2 {
		if strings.EqualFold(mapping.Content[i].Value, name) {
			return true
		}
	}
	return false
}

// nearest returns the name that is most like text, and whether it is close enough to have been meant.
func nearest(text string, names []string) (string, bool) {
	text = strings.ToLower(text[:min(len(text), MaxQuoted)])
	distance := func(name string) int { return levenshtein.ComputeDistance(text, strings.ToLower(name)) }
	name := slices.MinFunc(names, func(a, b string) int { return distance(a) - distance(b) })
	return name, distance(name) <= max(len(name)/2, 2)
}
