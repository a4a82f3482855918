package manifest

import (
	"errors"
	"fmt"
	"math"
	"net/netip"
	"strconv"
	"strings"

	"github.com/weir-lb/weir/ctrl/model"
)

// Peek returns a scalar's text, and does not count as reading it.
func (f *Field) Peek() string {
	f.expect(scalar)
	return strings.TrimSpace(f.Scalar)
}

// Text returns a scalar's text, and marks f as read, as all the methods for values do.
func (f *Field) Text() string {
	f.MarkRead()
	return f.Peek()
}

// Word is Text in lower case.
func (f *Field) Word() string { return strings.ToLower(f.Text()) }

// Words is Word for each item of a list.
func (f *Field) Words() (list []string) {
	for _, item := range f.Items() {
		list = append(list, item.Word())
	}
	return list
}

// Pairs reads a mapping of texts, such as labels.
func (f *Field) Pairs() map[string]string {
	pairs := make(map[string]string)
	for _, entry := range f.entries() {
		pairs[entry.Key] = entry.Text()
	}
	return pairs
}

// Parse returns the zero value for a field that is missing or empty.
func Parse[V any](f *Field, parseText func(string) (V, error)) (v V) {
	text := f.Text()
	if text == "" {
		return v
	}
	v, err := parseText(text)
	if err != nil {
		f.Fail(fmt.Sprintf("%.60q %v", text, err))
	}
	return v
}

// Number also takes zero, which in a resource means that the field is not set.
func (f *Field) Number(least, most int64) int64 {
	return Parse(f, func(text string) (int64, error) {
		n, err := strconv.ParseInt(strings.TrimSuffix(text, ".0"), 10, 64)
		if err != nil || n != 0 && n < least || n > most {
			return 0, fmt.Errorf("is not a number from %d to %d", least, most)
		}
		return n, nil
	})
}

// Port reads the number of a port.
func (f *Field) Port() int32 { return int32(f.Number(1, math.MaxUint16)) }

// Boolean reads true or false, also as YAML 1.1 spells them.
func (f *Field) Boolean() bool {
	return Parse(f, func(text string) (bool, error) {
		switch strings.ToLower(text) {
		case "true", "yes", "on":
			return true, nil
		case "false", "no", "off":
			return false, nil
		}
		return false, errors.New("is not true or false")
	})
}

// BooleanOrTrue is Boolean for a field whose default is true.
func (f *Field) BooleanOrTrue() bool {
	if f.Peek() == "" {
		return true
	}
	return f.Boolean()
}

// OneOf returns the choice as it is spelled here.
func (f *Field) OneOf(choices ...string) string {
	return Parse(f, func(text string) (string, error) {
		for _, choice := range choices {
			if strings.EqualFold(choice, text) {
				return choice, nil
			}
		}
		return "", fmt.Errorf("is not one of %s", strings.Join(choices, ", "))
	})
}

// Addr reads a routable unicast address.
func (f *Field) Addr() netip.Addr {
	return Parse(f, func(text string) (netip.Addr, error) {
		addr, err := model.ParseAddr(text)
		if err == nil && !model.Routable(addr) {
			return netip.Addr{}, errors.New("is not a routable unicast address")
		}
		return addr, err
	})
}

// Addrs reads a list of addresses, or a text with commas.
func (f *Field) Addrs() (list []netip.Addr) {
	for _, part := range f.Parts() {
		if addr := part.Addr(); addr.IsValid() {
			list = append(list, addr)
		}
	}
	return list
}

// Prefixes drops the bits past each length, as the programs that wrote them do.
func (f *Field) Prefixes() (list []netip.Prefix) {
	for _, part := range f.Parts() {
		p, err := netip.ParsePrefix(part.Peek())
		if err != nil {
			p = Parse(part, model.ParsePrefix)
		}
		if p.IsValid() {
			list = append(list, p.Masked())
		}
	}
	return list
}
