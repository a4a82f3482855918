package config

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"

	"github.com/weir-lb/weir/ctrl/model"
)

// A span is one port or, with a last one, a range.
type span struct {
	first, last uint16
}

func (s span) String() string {
	return strings.TrimSuffix(fmt.Sprintf("%d-%d", s.first, s.last), "-0")
}

func (s span) key(addr netip.Addr, protocol model.Protocol) model.Key {
	if s.last == s.first {
		s.last = 0
	}
	return model.Key{Addr: netip.AddrPortFrom(addr, s.first), Protocol: protocol, LastPort: s.last}
}

func portSpan(s string) (span, error) {
	from, _, isRange := strings.Cut(s, "-")
	if strings.ContainsAny(s, ":–") || strings.Contains(s, "..") {
		return span{}, errors.New("is not a port; write a range with a hyphen, as in 30000-30100")
	}
	if !isRange || from == "" {
		first, err := port(s)
		return span{first: first}, err
	}
	r, err := model.ParsePortRange(s)
	return span{r.First, r.Last}, err
}

// portKeys is what a VIP's four keys for ports say.
type portKeys struct {
	one  span
	end  uint16
	list []span
}

// spans returns at least one, so that the rest of the VIP is still checked, and the key that they are from.
func (p portKeys) spans(v value, given map[string]bool) (spans []span, key string) {
	for _, name := range []string{"port", "ports", "portRange"} {
		if given[name] && key != "" {
			v.report(v.key(name), fmt.Sprintf("cannot stand beside %s; list them all under ports", key))
		} else if given[name] {
			key = name
		}
	}
	switch {
	case given["portEnd"] && (key != "port" || p.one.last != 0):
		v.report(v.key("portEnd"), "needs port, with only the number at which the range begins, and neither ports nor portRange")
	case key == "":
		v.report(v.key("port"), "is required, or else ports or portRange")
	case key != "ports":
		return []span{{p.one.first, max(p.one.last, p.end)}}, key
	case len(p.list) > 0:
		return p.list, key
	default:
		v.report(v.key("ports"), "is empty; list at least one")
	}
	v.failed[v.key("port")] = true
	return []span{{}}, "port"
}
