package migrate

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"go4.org/netipx"

	"github.com/weir-lb/weir/ctrl/model"
)

// A field is one value of an object. It remembers whether it was read, so that none is dropped in silence.
// One that is missing, or null, reads as the zero value.
type field struct {
	*object
	path, key string
	line      int
	shape     shape
	scalar    string
	quoted    bool // it is text, whatever it looks like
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

func (f *field) exists() bool { return f.shape != missing }

// is reports whether f has a shape, and fails if it has another.
func (f *field) is(want shape) bool {
	if f.exists() && f.shape != want {
		f.fail("must be " + [...]string{scalar: "one value", mapping: "a mapping", sequence: "a list"}[want])
	}
	return f.shape == want
}

// at minds no letter case.
func (f *field) at(keys ...string) *field {
	for _, key := range keys {
		i := -1
		if f.is(mapping) {
			i = slices.IndexFunc(f.children, func(c *field) bool { return strings.EqualFold(c.key, key) })
		}
		if i >= 0 {
			f = f.children[i]
		} else {
			f = &field{object: f.object, path: strings.TrimPrefix(f.path+"."+key, "."), line: f.line}
		}
	}
	return f
}

// items takes a single value for a list of one.
func (f *field) items() []*field {
	if f.shape == sequence || !f.exists() {
		return slices.DeleteFunc(slices.Clone(f.children), func(c *field) bool { return !c.exists() })
	}
	return []*field{f}
}

// peek is text, and leaves f to be reported.
func (f *field) peek() string {
	if f.is(scalar) {
		return strings.TrimSpace(f.scalar)
	}
	return ""
}

func (f *field) text() string {
	f.read = true
	return f.peek()
}

func (f *field) word() string { return strings.ToLower(f.text()) }

func (f *field) words() (list []string) {
	for _, item := range f.items() {
		list = append(list, item.word())
	}
	return list
}

// parts are those of a list, or of a text with commas.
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

type value interface {
	~string | ~bool | ~int64 | netip.Addr | netip.Prefix | netipx.IPRange | model.PortRange | model.Community
}

func parse[V value](f *field, parse func(string) (V, error)) (v V) {
	text := f.text()
	if text == "" {
		return v
	}
	v, err := parse(text)
	if err != nil {
		f.fail(fmt.Sprintf("%.60q %v", text, err))
	}
	return v
}

func (f *field) number(least, most int64) int64 {
	return parse(f, func(text string) (int64, error) {
		n, err := strconv.ParseInt(strings.TrimSuffix(text, ".0"), 10, 64)
		if err != nil || n != 0 && n < least || n > most {
			return 0, fmt.Errorf("is not a number from %d to %d", least, most)
		}
		return n, nil
	})
}

func (f *field) port() int32 { return int32(f.number(1, 65535)) }

func (f *field) flag() bool {
	return parse(f, func(text string) (bool, error) {
		i := slices.Index([]string{"false", "true", "no", "yes", "off", "on"}, strings.ToLower(text))
		if i < 0 {
			return false, errors.New("is not true or false")
		}
		return i%2 == 1, nil
	})
}

// off reports whether a flag is given, and false.
func (f *field) off() bool { return f.peek() != "" && !f.flag() }

// oneOf returns the choice as it is spelt here.
func (f *field) oneOf(choices ...string) string {
	return parse(f, func(text string) (string, error) {
		if i := slices.IndexFunc(choices, func(c string) bool { return strings.EqualFold(c, text) }); i >= 0 {
			return choices[i], nil
		}
		return "", fmt.Errorf("is not one of %s", strings.Join(choices, ", "))
	})
}

func (f *field) addr() netip.Addr {
	return parse(f, func(text string) (netip.Addr, error) {
		addr, err := model.ParseAddr(text)
		if err == nil && !model.Routable(addr) {
			return netip.Addr{}, errors.New("is not a routable unicast address")
		}
		return addr, err
	})
}

func (f *field) addrs() (list []netip.Addr) {
	for _, part := range f.parts() {
		if addr := part.addr(); addr.IsValid() {
			list = append(list, addr)
		}
	}
	return list
}

// prefixes drops bits past their lengths, as their programs do.
func (f *field) prefixes() (list []netip.Prefix) {
	for _, part := range f.parts() {
		if p, err := netip.ParsePrefix(part.peek()); err == nil {
			list = append(list, p.Masked())
		} else if p := parse(part, model.ParsePrefix); p.IsValid() {
			list = append(list, p)
		}
	}
	return list
}

func (f *field) pairs() map[string]string {
	pairs := make(map[string]string)
	if f.is(mapping) {
		for _, c := range f.children {
			pairs[c.key] = c.text()
		}
	}
	return pairs
}

// required fails unless f says something.
func (f *field) required() *field {
	if !f.exists() || f.shape == scalar && f.peek() == "" {
		f.fail("is required")
	}
	return f
}

// blank reports whether f says no more than its absence would.
func (f *field) blank() bool {
	if len(f.children) > 0 && slices.Contains([]string{"matchlabels", "nodeselector"}, strings.ToLower(f.key)) { // a label says something with any value
		return false
	}
	return !slices.ContainsFunc(f.children, func(c *field) bool { return !c.blank() }) && slices.Contains([]string{"", "0", "0s", "false"}, strings.ToLower(strings.TrimSpace(f.scalar)))
}

// lose reports a field that says something which is not carried over.
func (f *field) lose(reason string) {
	if !f.blank() {
		f.note(reason)
	}
}

func (f *field) untouched() bool {
	return !f.read && !slices.ContainsFunc(f.children, func(c *field) bool { return !c.untouched() })
}

// loseRest reports what has not been read.
func (f *field) loseRest() {
	for _, c := range f.children {
		switch {
		case f.read || c.read:
		case c.untouched():
			c.lose(reasonFor(c))
		default:
			c.loseRest()
		}
	}
}

// MarshalJSON gives f as it was written.
func (f *field) MarshalJSON() ([]byte, error) {
	switch f.shape {
	case mapping:
		byKey := make(map[string]*field)
		for _, c := range f.children {
			byKey[c.key] = c
		}
		return json.Marshal(byKey)
	case sequence:
		return json.Marshal(append([]*field{}, f.children...))
	case missing:
		return []byte("null"), nil
	}
	if bare := bytes.ToLower([]byte(f.scalar)); !f.quoted && json.Valid(bare) {
		return bare, nil
	}
	return json.Marshal(f.scalar)
}
