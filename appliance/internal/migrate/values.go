package migrate

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

// peek returns a scalar's text, and does not count as reading it.
func (f *field) peek() string {
	f.expect(scalar)
	return strings.TrimSpace(f.scalar)
}

func (f *field) text() string {
	f.markRead()
	return f.peek()
}

// word is text in lower case.
func (f *field) word() string { return strings.ToLower(f.text()) }

func (f *field) words() (list []string) {
	for _, item := range f.items() {
		list = append(list, item.word())
	}
	return list
}

func (f *field) pairs() map[string]string {
	pairs := make(map[string]string)
	for _, entry := range f.entries() {
		pairs[entry.key] = entry.text()
	}
	return pairs
}

// parse returns the zero value for a field that is missing or empty.
func parse[V any](f *field, parseText func(string) (V, error)) (v V) {
	text := f.text()
	if text == "" {
		return v
	}
	v, err := parseText(text)
	if err != nil {
		f.fail(fmt.Sprintf("%.60q %v", text, err))
	}
	return v
}

// number also takes zero, which in a resource means that the field is not set.
func (f *field) number(least, most int64) int64 {
	return parse(f, func(text string) (int64, error) {
		n, err := strconv.ParseInt(strings.TrimSuffix(text, ".0"), 10, 64)
		if err != nil || n != 0 && n < least || n > most {
			return 0, fmt.Errorf("is not a number from %d to %d", least, most)
		}
		return n, nil
	})
}

func (f *field) port() int32 { return int32(f.number(1, math.MaxUint16)) }

// portRange reads two fields as a firewall rule's ports. It returns nothing for all ports.
func portRange(first, last *field) []intstr.IntOrString {
	from := max(first.port(), 1)
	to := cmp.Or(last.port(), first.port(), math.MaxUint16)
	if to < from {
		last.fail("is below the first port")
		return nil
	}
	if from == 1 && to == math.MaxUint16 {
		return nil
	}
	return []intstr.IntOrString{portOrRange(from, to)}
}

func (f *field) boolean() bool {
	return parse(f, func(text string) (bool, error) {
		switch strings.ToLower(text) {
		case "true", "yes", "on":
			return true, nil
		case "false", "no", "off":
			return false, nil
		}
		return false, errors.New("is not true or false")
	})
}

// booleanOrTrue is for a field whose default is true.
func (f *field) booleanOrTrue() bool {
	if f.peek() == "" {
		return true
	}
	return f.boolean()
}

// oneOf returns the choice as it is spelled here.
func (f *field) oneOf(choices ...string) string {
	return parse(f, func(text string) (string, error) {
		for _, choice := range choices {
			if strings.EqualFold(choice, text) {
				return choice, nil
			}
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

// prefixes drops the bits past each length, as the programs that wrote them do.
func (f *field) prefixes() (list []netip.Prefix) {
	for _, part := range f.parts() {
		p, err := netip.ParsePrefix(part.peek())
		if err != nil {
			p = parse(part, model.ParsePrefix)
		}
		if p.IsValid() {
			list = append(list, p.Masked())
		}
	}
	return list
}

// cidrs is prefixes as Weir's resources hold them.
func (f *field) cidrs() []v1alpha1.Subnet { return texts[v1alpha1.Subnet](f.prefixes()) }
