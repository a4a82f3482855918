package migrate

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/weir-lb/weir/appliance/internal/yamltext"
)

// The limits of all the input together. Aliases count each time that they are used.
const (
	maxBytes  = 16 << 20
	maxValues = 2_000_000
	maxDepth  = 64
	maxErrors = 100
)

// An object is one resource of the input.
type object struct {
	*Import
	file                         string
	root                         *field
	group, kind, namespace, name string
	handled, used                bool
}

func (o *object) spec(keys ...string) *field   { return o.root.at("spec").at(keys...) }
func (o *object) status(keys ...string) *field { return o.root.at("status").at(keys...) }
func (o *object) labels() map[string]string    { return o.root.at("metadata", "labels").pairs() }

func (o *object) annotation(key string) *field { return o.root.at("metadata", "annotations", key) }

// known is a field of the spec or, if that leaves it to its controller, of the status.
func (o *object) known(spec, status string) *field {
	if f := o.spec(spec); !f.blank() {
		return f
	}
	return o.status(status)
}

func (o *object) String() string {
	return strings.TrimSpace(o.kind + " " + strings.TrimPrefix(o.namespace+"/"+o.name, "/"))
}

// Read takes in YAML or JSON: any number of documents, each an object or a list of them.
func (m *Import) Read(file string, r io.Reader) error {
	text, err := io.ReadAll(io.LimitReader(r, int64(maxBytes-m.bytes+1)))
	if m.bytes += len(text); err != nil {
		return err
	} else if m.bytes > maxBytes {
		return fmt.Errorf("%s: the input is larger than the limit of %d MiB; import it in parts", file, maxBytes>>20)
	} else if err := yamltext.CheckDensity(file, text); err != nil {
		return err
	}
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return yamltext.SyntaxError(file, err)
		}
		if m.readNode(file, document.Content[0], 0); m.values > maxValues {
			return fmt.Errorf("%s: the input has more than %d values, or %d levels, once its aliases are expanded", file, maxValues, maxDepth)
		}
	}
}

func (m *Import) spend(depth int) bool {
	if m.values++; depth > maxDepth {
		m.values += maxValues
	}
	return m.values <= maxValues
}

func (m *Import) readNode(file string, node *yaml.Node, depth int) {
	if node = unalias(node); !m.spend(depth) || node.Tag == "!!null" {
		return
	}
	if node.Kind == yaml.SequenceNode {
		for _, item := range node.Content {
			m.readNode(file, item, depth+1)
		}
		return
	}
	for pair := range slices.Chunk(node.Content, 2) {
		if strings.EqualFold(pair[0].Value, "items") {
			m.readNode(file, pair[1], depth+1)
			return
		}
	}
	o := &object{Import: m, file: file}
	if o.root = o.build(node, "", depth); o.root.shape != mapping {
		o.root.fail("is not a Kubernetes object, with an apiVersion and a kind")
		return
	}
	o.kind = printable(o.root.at("kind").required().text())
	if group, _, grouped := strings.Cut(o.root.at("apiVersion").required().word(), "/"); grouped {
		o.group = group
	}
	o.namespace, o.name = printable(o.root.at("metadata", "namespace").word()), printable(o.root.at("metadata", "name").required().word())
	m.objects = append(m.objects, o)
}

func unalias(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func (o *object) build(node *yaml.Node, path string, depth int) *field {
	f := &field{object: o, path: path, line: node.Line}
	switch node = unalias(node); {
	case !o.spend(depth) || node.Tag == "!!null":
	case node.Kind == yaml.ScalarNode:
		f.shape, f.scalar, f.quoted = scalar, node.Value, node.Tag == "!!str"
	case node.Kind == yaml.SequenceNode:
		f.shape = sequence
		for i, item := range node.Content {
			f.children = append(f.children, o.build(item, fmt.Sprintf("%s[%d]", path, i), depth+1))
		}
	default:
		f.shape = mapping
		o.fill(f, node, depth)
	}
	return f
}

// fill gives a mapping its own keys, and then those that it merges with <<.
func (o *object) fill(f *field, node *yaml.Node, depth int) {
	var merged []*field
	seen := make(map[string]bool)
	for pair := range slices.Chunk(node.Content, 2) {
		switch key := strings.TrimSpace(unalias(pair[0]).Value); {
		case key == "managedFields":
		case pair[0].Tag == "!!merge":
			for _, other := range o.build(pair[1], f.path, depth+1).items() {
				merged = append(merged, other.children...)
			}
		default:
			child := o.build(pair[1], strings.TrimPrefix(f.path+"."+printable(key), "."), depth+1)
			if child.key, child.line = key, pair[0].Line; seen[key] {
				child.fail("is given twice; keep one, or put --- between two objects")
			}
			f.children, seen[key] = append(f.children, child), true
		}
	}
	for _, child := range merged {
		if !seen[child.key] {
			f.children, seen[child.key] = append(f.children, child), true
		}
	}
}

// printable keeps a name from passing for a line of ours.
func printable(s string) string {
	if s = fmt.Sprintf("%.300s", s); strings.ContainsFunc(s, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return strconv.Quote(s)
	}
	return s
}

// all returns the objects of some kinds, whose fields are from then on accounted for.
func (m *Import) all(group string, kinds ...string) []*object {
	list := m.context(group, kinds...)
	for _, o := range list {
		o.checkName("name", o.name, validation.IsDNS1123Subdomain)
		o.handled = true
	}
	return list
}

func (o *object) checkName(key, name string, problems func(string) []string) {
	if name != "" && len(problems(name)) > 0 {
		o.root.at("metadata", key).fail("is not a name that Kubernetes takes")
	}
}

// context returns objects that are only looked at.
func (m *Import) context(group string, kinds ...string) (list []*object) {
	for _, o := range m.objects {
		if o.group == group && slices.ContainsFunc(kinds, func(kind string) bool { return strings.EqualFold(kind, o.kind) }) {
			list = append(list, o)
		}
	}
	return list
}

// named returns the object that f names. If the input lacks it, that is reported with its consequence.
func (f *field) named(among []*object, consequence string) *object {
	name := f.word()
	if i := slices.IndexFunc(among, func(o *object) bool { return o.name == name }); i >= 0 {
		among[i].used = true
		return among[i]
	}
	f.lose(fmt.Sprintf("%.60q is not in the input, so %s", name, consequence))
	return nil
}

// loseUnused reports the objects that have had no part in the result.
func loseUnused(list []*object, reason string) {
	for _, o := range list {
		if !o.used {
			o.spec().lose(reason)
		}
	}
}
