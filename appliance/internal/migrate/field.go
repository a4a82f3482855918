package migrate

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
)

// A field is one value of an object. One that is missing, or null, reads as the zero value.
type field struct {
	*object
	path, key string
	line      int
	shape     shape
	scalar    string
	isString  bool // the scalar is text, even if it looks like a number
	children  []*field
	read      bool
}

type shape int

const (
	missing shape = iota
	scalar
	mapping
	sequence
)

var shapeNames = map[shape]string{scalar: "one value", mapping: "a mapping", sequence: "a list"}

func (f *field) exists() bool { return f.shape != missing }

// expect fails if f has another shape.
func (f *field) expect(want shape) {
	if f.exists() && f.shape != want {
		f.fail("must be " + shapeNames[want])
	}
}

// required fails unless f says something.
func (f *field) required() *field {
	if !f.exists() || f.shape == scalar && f.peek() == "" {
		f.fail("is required")
	}
	return f
}

// markRead keeps f, and all within it, from being reported as lost.
func (f *field) markRead() { f.read = true }

func (f *field) anyRead() bool { return f.read || slices.ContainsFunc(f.children, (*field).anyRead) }

// blank reports whether f says no more than its absence would.
func (f *field) blank() bool {
	holdsLabels := strings.EqualFold(f.key, "matchLabels") || strings.EqualFold(f.key, "nodeSelector")
	for _, child := range f.children {
		if holdsLabels || !child.blank() { // a label selects even with an empty value
			return false
		}
	}
	return slices.Contains([]string{"", "0", "0s", "false"}, strings.ToLower(strings.TrimSpace(f.scalar)))
}

// at follows a path of keys, in any letter case.
func (f *field) at(keys ...string) *field {
	for _, key := range keys {
		f = f.child(key)
	}
	return f
}

func (f *field) child(key string) *field {
	for _, child := range f.entries() {
		if strings.EqualFold(child.key, key) {
			return child
		}
	}
	return &field{object: f.object, path: f.pathOf(key), line: f.line}
}

func (f *field) pathOf(key string) string { return strings.TrimPrefix(f.path+"."+key, ".") }

// entries returns those of a mapping.
func (f *field) entries() []*field {
	f.expect(mapping)
	if f.shape != mapping {
		return nil
	}
	return f.children
}

// items returns those of a list. A single value stands for a list of one.
func (f *field) items() []*field {
	if f.shape == sequence || !f.exists() {
		return filter(f.children, (*field).exists)
	}
	return []*field{f}
}

// parts returns the items of a list, or the parts of a text with commas.
func (f *field) parts() (list []*field) {
	for _, item := range f.items() {
		for part := range strings.SplitSeq(item.text(), ",") {
			if strings.TrimSpace(part) != "" {
				list = append(list, &field{object: f.object, path: item.path, line: item.line, shape: scalar, scalar: part})
			}
		}
	}
	return list
}

// MarshalJSON gives f as it was written.
func (f *field) MarshalJSON() ([]byte, error) {
	switch f.shape {
	case mapping:
		byKey := make(map[string]*field)
		for _, child := range f.children {
			byKey[child.key] = child
		}
		return json.Marshal(byKey)
	case sequence:
		return json.Marshal(append([]*field{}, f.children...))
	case missing:
		return []byte("null"), nil
	}
	if bare := bytes.ToLower([]byte(f.scalar)); !f.isString && json.Valid(bare) {
		return bare, nil
	}
	return json.Marshal(f.scalar)
}
