package migrate

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/weir-lb/weir/appliance/internal/yamltext"
)

// The limits of all the input together. An alias counts each time that it is used.
const (
	maxBytes  = 16 << 20
	maxValues = yamltext.MaxValues
	maxDepth  = 64
)

// Read takes in YAML or JSON: any number of documents, each an object or a list of them.
func (m *Import) Read(file string, r io.Reader) error {
	text, err := io.ReadAll(io.LimitReader(r, int64(maxBytes-m.bytes+1)))
	if err != nil {
		return err
	}
	m.bytes += len(text)
	if m.bytes > maxBytes {
		return fmt.Errorf("%s: the input is larger than the limit of %d MiB; import it in parts", file, maxBytes>>20)
	}
	if err := yamltext.CheckDensity(file, text); err != nil {
		return err
	}
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return yamltext.SyntaxError(file, err)
		}
		m.readObjects(file, document.Content[0], 0)
		if m.overLimit() {
			return fmt.Errorf("%s: the input has more than %d values, or %d levels, once its aliases are expanded",
				file, maxValues, maxDepth)
		}
	}
}

// countValue counts a value that is too deep as more than the limit.
func (m *Import) countValue(depth int) {
	m.values++
	if depth > maxDepth {
		m.values += maxValues
	}
}

func (m *Import) overLimit() bool { return m.values > maxValues }

// readObjects reads one object, a sequence of them, or a List.
func (m *Import) readObjects(file string, node *yaml.Node, depth int) {
	node = resolveAlias(node)
	m.countValue(depth)
	if m.overLimit() || node.Tag == "!!null" {
		return
	}
	if node.Kind == yaml.SequenceNode {
		for _, item := range node.Content {
			m.readObjects(file, item, depth+1)
		}
		return
	}
	for pair := range slices.Chunk(node.Content, 2) {
		if strings.EqualFold(pair[0].Value, "items") {
			m.readObjects(file, pair[1], depth+1)
			return
		}
	}
	m.readObject(file, node, depth)
}

func (m *Import) readObject(file string, node *yaml.Node, depth int) {
	o := &object{Import: m, file: file}
	o.root = o.newField(node, "", depth)
	if o.root.shape != mapping {
		o.root.fail("is not a Kubernetes object, with an apiVersion and a kind")
		return
	}
	o.kind = printable(o.root.at("kind").required().text())
	if group, _, ok := strings.Cut(o.root.at("apiVersion").required().word(), "/"); ok {
		o.group = group
	}
	namespace := o.root.at("metadata", "namespace").word()
	name := o.root.at("metadata", "name").required().word()
	o.namespace = printable(namespace)
	o.name = printable(name)
	m.objects = append(m.objects, o)
}

func resolveAlias(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func (o *object) newField(node *yaml.Node, path string, depth int) *field {
	f := &field{object: o, path: path, line: node.Line}
	node = resolveAlias(node)
	o.countValue(depth)
	switch {
	case o.overLimit() || node.Tag == "!!null":
	case node.Kind == yaml.ScalarNode:
		f.shape = scalar
		f.scalar = node.Value
		f.isString = node.Tag == "!!str"
	case node.Kind == yaml.SequenceNode:
		f.shape = sequence
		for i, item := range node.Content {
			f.children = append(f.children, o.newField(item, fmt.Sprintf("%s[%d]", path, i), depth+1))
		}
	default:
		f.shape = mapping
		f.addKeys(node, depth)
	}
	return f
}

// addKeys gives a mapping its own keys, and then those that it merges with <<.
func (f *field) addKeys(node *yaml.Node, depth int) {
	var merged []*field
	seen := make(map[string]bool)
	for pair := range slices.Chunk(node.Content, 2) {
		key := strings.TrimSpace(resolveAlias(pair[0]).Value)
		switch {
		case key == "managedFields":
		case pair[0].Tag == "!!merge":
			for _, other := range f.newField(pair[1], f.path, depth+1).items() {
				merged = append(merged, other.children...)
			}
		default:
			child := f.newField(pair[1], f.pathOf(printable(key)), depth+1)
			child.key = key
			child.line = pair[0].Line
			if seen[key] {
				child.fail("is given twice; keep one, or put --- between two objects")
			}
			seen[key] = true
			f.children = append(f.children, child)
		}
	}
	for _, child := range merged {
		if !seen[child.key] {
			seen[child.key] = true
			f.children = append(f.children, child)
		}
	}
}
