package keys

import (
	"slices"

	"go.yaml.in/yaml/v3"
)

// A Key is one key of a mapping that is read into a T.
type Key[T any] struct {
	Name    string
	Meaning string
	Value   Type[T]
	// Default is spelled as in a file, and is read before the file's own value. It is a single value or, for a mapping
	// whose keys' defaults hold even if it is left out, "{}".
	Default  string
	Required bool
	// Restart says that a reload cannot change the key. It has no effect within a list or a Draft.
	Restart bool
}

// A Table lists the keys of a mapping.
type Table[T any] []Key[T]

// Embed turns a table for one field of T into a table for T.
func Embed[T, V any](table Table[V], field func(*T) *V) Table[T] {
	var embedded Table[T]
	for _, k := range table {
		embedded = append(embedded, Key[T]{k.Name, k.Meaning, Field(k.Value, field), k.Default, k.Required, k.Restart})
	}
	return embedded
}

// WithoutDefaults returns the table for a place in which keys that are left out keep the values that the target has.
func (t Table[T]) WithoutDefaults() Table[T] {
	t = slices.Clone(t)
	for i := range t {
		t[i].Default = ""
	}
	return t
}

// NeedRestart returns the sorted names of the keys at or below which a and b differ in a way that needs a restart.
func (t Table[T]) NeedRestart(a, b *T) []string {
	var names []string
	for _, k := range t {
		if k.Value.needsRestart(a, b, k.Restart) {
			names = append(names, k.Name)
		}
	}
	slices.Sort(names)
	return names
}

func (t Table[T]) names() []string {
	var names []string
	for _, k := range t {
		names = append(names, k.Name)
	}
	slices.Sort(names)
	return names
}

func (t Table[T]) readDefaults(n Node, target *T) {
	for _, k := range t {
		if k.Default == "" {
			continue
		}
		content := &yaml.Node{Kind: yaml.ScalarNode, Value: k.Default}
		if k.Default == "{}" {
			content.Kind = yaml.MappingNode
		}
		k.Value.read(Node{n.reader, content, n.path}, target)
	}
}
